#!/usr/bin/python3
"""Replays each recording in tests/recordings/replays, and compares it with NAME.expected.json beside it."""
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

WHICHRANK = Path(os.environ["BIN"], "whichrank")
FOLDER = Path(__file__).parents[1] / "recordings/replays"
KEYS = {"about", "exit", "verdict", "states", "never", "blames_only"}


def matches(expected, found):
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(key in found and matches(expected[key], found[key]) for key in expected)
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(matches, expected, found))
    if isinstance(expected, str):
        return isinstance(found, str) and re.search(expected, found) is not None
    return expected == found


def problems_of(recording, expected):
    if not {"about", "exit", "verdict"} <= expected.keys() <= KEYS:
        yield f"its expectation needs about, exit and verdict, and may have only {sorted(KEYS)}"
        return
    with tempfile.NamedTemporaryFile("r") as file:
        done = subprocess.run([WHICHRANK, "diagnose", recording, "--output=json", "--events", file.name],
                              capture_output=True, text=True, check=False)
        events = [json.loads(line) for line in file]
    if done.returncode != expected["exit"] or not matches(expected["verdict"], json.loads(done.stdout or "null")):
        yield f"exit {done.returncode}, with {done.stdout}{done.stderr}"
    states = [event["state"] for event in events]
    remaining = iter(states)
    is_in_order = all(state in remaining for state in expected.get("states", []))
    if not is_in_order or set(states) & set(expected.get("never", [])):
        yield f"its states are {states}"
    verdicts = [verdict for event in events for verdict in (event["verdict"], event["slowdown"]) if verdict]
    blamed = {culprit["rank"] for verdict in verdicts for culprit in verdict["culprits"]} - {None}
    if victims := blamed - set(expected.get("blames_only", [])):
        yield f"it blames ranks {sorted(victims)}"


def main():
    recordings = sorted([*FOLDER.glob("*.jsonl"), *FOLDER.glob("*.jsonl.gz")])
    assert len(recordings) == len(list(FOLDER.glob("*.expected.json"))) > 0, "each recording has one expectation"
    problems = []
    for recording in recordings:
        name = recording.name.split(".jsonl")[0]
        expected = json.loads((FOLDER / f"{name}.expected.json").read_text())
        problems += [f"{name}: {problem}" for problem in problems_of(recording, expected)]
    print(*problems, f"{len(recordings)} recordings, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

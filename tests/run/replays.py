#!/usr/bin/python3
"""Replays each recording in tests/recordings/replays, and compares it with NAME.expected.json beside it.

  about        what was recorded
  exit         of `diagnose`, and `verdict`, a part of what it prints; a string is a pattern
  fault_at     in their place, for a job that was killed in its hang: only later events count
  event        a part of some event
  states       some of the events' states, in order; `never` lists those that may not appear
  blames_only  the ranks that a verdict or a slowdown may name
  healthy      true if no event may have a slowdown, or a verdict other than a pause that may be harmless
"""
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

WHICHRANK = Path(os.environ["BIN"], "whichrank")
FOLDER = Path(__file__).parents[1] / "recordings/replays"
KEYS = {"about", "exit", "verdict", "states", "never", "blames_only", "fault_at", "event", "healthy"}


def matches(expected, found):
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(key in found and matches(expected[key], found[key]) for key in expected)
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(matches, expected, found))
    if isinstance(expected, str):
        return isinstance(found, str) and re.search(expected, found) is not None
    return expected == found


def problems_of(recording, expected):
    needed = {"about", "blames_only"} if "fault_at" in expected else {"about", "exit", "verdict"}
    if not needed <= expected.keys() <= KEYS:
        yield f"its expectation needs {sorted(needed)}, and may have only {sorted(KEYS)}"
        return
    with tempfile.NamedTemporaryFile("r") as file:
        done = subprocess.run([WHICHRANK, "diagnose", recording, "--output=json", "--events", file.name],
                              capture_output=True, text=True, check=False)
        events = [json.loads(line) for line in file]
    is_right = "exit" not in expected or (
        done.returncode == expected["exit"] and matches(expected["verdict"], json.loads(done.stdout or "null")))
    if not is_right or not events:
        yield f"exit {done.returncode}, with {done.stdout}{done.stderr}"
    events = [event for event in events if event["time"] > expected.get("fault_at", 0)]
    if "event" in expected and not any(matches(expected["event"], event) for event in events):
        yield f"no event matches; its summaries are {[event['verdict']['summary'] for event in events if event['verdict']]}"
    states = [event["state"] for event in events]
    remaining = iter(states)
    is_in_order = all(state in remaining for state in expected.get("states", []))
    if not is_in_order or set(states) & set(expected.get("never", [])):
        yield f"its states are {states}"
    verdicts = [verdict for event in events for verdict in (event["verdict"], event["slowdown"]) if verdict]
    if expected.get("healthy") and (alarms := [verdict["summary"] for verdict in verdicts if not verdict.get("may_be_harmless")]):
        yield f"it says {alarms[0]}"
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

"""Compares what whichrank said of a scenario with what it should say."""
import os
import re
import statistics
from pathlib import Path
from typing import NamedTuple

from scenarios import SCENARIOS

JOBS = Path(__file__).resolve().parent / "jobs"
WHICHRANK = Path(os.environ.get("BIN", "build/bin")).resolve() / "whichrank"
MEDIAN_SECONDS, PROMPT_SECONDS, PROMPT_SHARE = 2, 5, 0.95
FIRST_NCCL_WITH_MARKERS = 22800
BRIEF_CHARACTERS, MOST_CHARACTERS = 50, 320
UNSCORED = ("NOT RUN", "CUT SHORT", "BROKEN")
PLACE = r"\(\S+:\d+\)"


class Score(NamedTuple):
    result: str  # a pass begins with "ok"
    seconds: float | None = None  # from the fault to the event that decided it
    summary: str = ""


def marked_places(scenario):
    """A pattern for each "(file:line)" that ends in "# stuck", in the files that the scenario's fault can reach."""
    places = []
    for path in sorted([*JOBS.glob("*.py"), *JOBS.glob("*.cu")]):
        text = path.read_text()
        if path.name == "fault.py" or f"/{path.stem}" in scenario.command or f"def {scenario.fault}(" in text:
            places += [f"{re.escape(path.name)}:{number}" for number, line in enumerate(text.splitlines(), 1) if line.endswith("# stuck")]
    return rf"\((\S*/)?({'|'.join(places)})\)"


def wanted_words(scenario):
    """A pattern for the summary of a right verdict."""
    words = {"deadlock": "send first", "mismatch": PLACE, "exit": "", "late": ""}.get(scenario.expect, marked_places(scenario))
    return f"[Ii]ts GPU|{words}" if scenario.spins else words


def can_have_markers(run):
    """Under an old NCCL, nothing says how far a GPU has got."""
    return (run["nccl"] or FIRST_NCCL_WITH_MARKERS) >= FIRST_NCCL_WITH_MARKERS


def cannot_be_named(scenario, run):
    return scenario.spins and not can_have_markers(run)


def is_harmless(verdict):
    return verdict.get("may_be_harmless", False)


def culprits(verdict):
    return {culprit["rank"] for culprit in verdict["culprits"]} - {None}


def score_healthy(scenario, run):
    for event in run["events"]:
        if event["slowdown"]:
            return Score("SLOWDOWN", summary=event["slowdown"]["summary"])
        if event["verdict"] and not is_harmless(event["verdict"]):
            return Score("STALLED", summary=event["verdict"]["summary"])
    told = [line for _, line in run["said"] if line.startswith("Pause:")]
    places = [found[0] if (found := re.search(PLACE, line)) else re.sub(r"\d+", "", line) for line in told]
    if len(set(places)) < len(places):
        return Score("TOLD TWICE", summary=" | ".join(told))
    pauses = list(dict.fromkeys(event["verdict"]["summary"] for event in run["events"] if event["verdict"]))
    is_misnamed = pauses and not any(scenario.word in pause for pause in pauses)
    return Score("WRONG WORD" if is_misnamed else "ok", summary=" | ".join(pauses))


def score_faultless(scenario, run):
    if run["exit"] != 0:
        return Score("BROKEN", summary=f"exit {run['exit']}")
    # The plugin is at its least safe with markers, so a job that had none shows nothing about it.
    if "/plugin_" in scenario.command and can_have_markers(run) and not run["had_markers"]:
        return Score("NO MARKERS", summary="; ".join(run["reports"]))
    if scenario.expect == "works":
        return Score("ok" if run["reports"] else "BROKEN", summary="; ".join(run["reports"]) or "it reported no result")
    return score_healthy(scenario, run)


def score_interrupt(run):
    went_on = [line for at, line in run["said"] if at > run["struck"] and "went on" in line]
    return Score("FALSE LINE", summary=went_on[0]) if went_on else Score("ok" if run["is_gone"] else "STILL RUNS")


def score(scenario, run):
    """`run` is an entry of results.json."""
    if not scenario.has_fault:
        return score_faultless(scenario, run)
    if not run["struck"]:
        return Score("BROKEN", summary=f"no fault, exit {run['exit']}")
    guilty, words = set(scenario.guilty), wanted_words(scenario)
    events = [(event["time"] - run["struck"], event) for event in run["events"]]
    for seconds, event in events:
        for verdict in (event["verdict"], event["slowdown"]):
            if verdict and culprits(verdict) - guilty and (seconds > 0 or not is_harmless(verdict)):
                return Score("WRONG RANK", seconds, verdict["summary"])
    if scenario.expect == "ctrl-c":
        return score_interrupt(run)
    best, field = Score("SILENT"), "slowdown" if scenario.expect == "late" else "verdict"
    for seconds, event in events:
        verdict = event[field]
        if seconds <= 0 or not verdict or scenario.expect == "alarm" and event["state"] != "stalled":
            continue
        summary = verdict["summary"]
        is_guilty = culprits(verdict) == guilty or scenario.expect == "stall"
        if is_guilty and re.search(words, summary):
            is_unmarked = scenario.expect == "mismatch" and not re.search(marked_places(scenario), summary)
            return Score("ok, unmarked" if is_unmarked else "ok", seconds, summary)
        if best.result != "NO LINE":
            best = Score("NO LINE" if is_guilty else "NO RANK", seconds, summary)
    return Score("ok, unnamed", None, best.summary) if cannot_be_named(scenario, run) else best


def expectation(name, run):
    """For tests/run/replays.py. It rests on the scenario and on the time of its fault, and not on what whichrank said."""
    scenario = SCENARIOS[name]
    about = f"The scenario {name} of tests/gpu/hangs" + (f", under NCCL {run['nccl']}." if run["nccl"] else ".")
    if scenario.expect == "quiet":
        return {"about": about, "exit": 0, "verdict": {"reason": "^None$"}, "never": ["stalled", "failed"], "healthy": True,
                "blames_only": list(range(scenario.ranks))}
    expected = {"about": about, "fault_at": run["struck"], "blames_only": list(scenario.guilty)}
    if scenario.expect == "ctrl-c" or cannot_be_named(scenario, run):
        return expected
    verdict = {"summary": wanted_words(scenario)}
    if scenario.expect != "stall":
        verdict["culprits"] = [{"rank": rank} for rank in scenario.guilty]
    event = {"slowdown" if scenario.expect == "late" else "verdict": verdict}
    return expected | {"event": event | ({"state": "^stalled$"} if scenario.expect == "alarm" else {})}


def print_score(name, found, is_brief=False):
    """A brief line has only the beginning of a verdict that passed."""
    seconds = "" if found.seconds is None else f"{found.seconds:.1f} s"
    is_cut = is_brief and found.result == "ok" and SCENARIOS[name].expect != "works"
    print(f"{name:25} {found.result:10} {seconds:>6}  {found.summary[:BRIEF_CHARACTERS if is_cut else MOST_CHARACTERS]}", flush=True)


def print_totals(scores):
    """Returns whether all passed. Times are printed, and never asserted."""
    failed = [name for name, found in scores.items() if not found.result.startswith("ok")]
    print(f"{len(scores) - len(failed)} of {len(scores)} passed.", *(f"{name} ({scores[name].result})" for name in failed))
    scored = {name: found for name, found in scores.items() if found.result not in UNSCORED}
    delays = {name: float("inf") if name in failed else found.seconds for name, found in scored.items()
              if SCENARIOS[name].is_prompt and found.result != "ok, unnamed"}
    if delays:
        slow = [name for name, delay in delays.items() if delay > PROMPT_SECONDS]
        print(f"{len(delays)} timed hangs: a median of {statistics.median(delays.values()):.1f} s (the aim is {MEDIAN_SECONDS}), and "
              f"{1 - len(slow) / len(delays):.0%} within {PROMPT_SECONDS} s (the aim is {PROMPT_SHARE:.0%}).", *slow)
    results = [found.result for found in scored.values()]
    faults, healthy = sum(SCENARIOS[name].has_fault for name in scored), sum(SCENARIOS[name].expect == "quiet" for name in scored)
    print(f"{results.count('WRONG RANK')} of {faults} faults had an innocent rank named. Of {healthy} healthy jobs, "
          f"{results.count('STALLED')} were called stalled and {results.count('SLOWDOWN')} had a straggler.")
    return not failed

#!/usr/bin/env python3
"""What watching costs a healthy job with long pauses: it runs twice, side by side, once with a sidecar.

usage: healthy.py [SECONDS]    600 by default; the figures so far are printed every 10 s
"""
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "gpu" / "sidecar"))
from rig import Pod, skip_without_gpu  # noqa: E402
from work import rounds_for  # noqa: E402


def steps_of(pod):
    words = (line.split() for line in pod.read("job.log").splitlines() if line.startswith("step "))
    return [(float(step[3]), "paused" in step) for step in words][1:]


def report(seconds, watched, unwatched):
    pairs = list(zip(steps_of(watched), steps_of(unwatched)))
    usual = [(ours, theirs) for (ours, paused), (theirs, _) in pairs if not paused]
    mean, median = (average(ours for ours, _ in usual) / average(theirs for _, theirs in usual)
                    for average in (statistics.fmean, statistics.median))
    whole = sum(ours for (ours, _), _ in pairs) / sum(theirs for _, (theirs, _) in pairs)
    metrics = watched.metrics()
    dumps, ras = (metrics[f'evidence_requests_total{{kind="{kind}"}}'] for kind in ("dump", "ras"))
    print(f"{seconds:.0f} s: {len(usual)} steps of {statistics.median(step for step, _ in usual):.3f} s, watched over "
          f"unwatched: mean {mean:.4f}, median {median:.4f}, with pauses {whole:.4f}; {len(pairs) - len(usual)} pauses, "
          f"{metrics['stalls_total']:.0f} stalls, straggler {metrics.get('straggler_rank')}, {dumps:.0f} dumps, "
          f"{ras:.0f} RAS reports; sidecar {watched.footprint()}", flush=True)


skip_without_gpu()
rounds = rounds_for(0.9)
with Pod("pauses", 2, rounds, ["--ras=after-silence"]) as ours, Pod("pauses", 2, rounds, None) as theirs:
    began, reported = time.time(), 0
    while (elapsed := time.time() - began) < float(sys.argv[1] if sys.argv[1:] else 600):
        assert ours.is_alive() and theirs.is_alive(), "a job died"
        time.sleep(1)
        assert ours.metrics()["stall_alarm"] == 0, "an alarm was raised"
        if elapsed - reported >= 10 and min(len(steps_of(ours)), len(steps_of(theirs))) > 1:
            report(reported := elapsed, ours, theirs)
    report(elapsed, ours, theirs)
    print("no crash and no alarm")

#!/usr/bin/env python3
"""What watching costs a healthy job with long pauses. Two copies take turns on the card, and one gets a sidecar.

Twins differ by themselves, so in the first round and the last neither is watched.
"""
import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "gpu" / "sidecar"))
from rig import Pod, skip_without_gpu  # noqa: E402

JOB = Path(__file__).resolve().with_name("pausing_job.py")


class Twins:
    def __init__(self, ours, theirs):
        self.ours, self.theirs, self.rounds = ours, theirs, 0
        self.wait_until(lambda: (ours.folder / "warm").exists() and (theirs.folder / "warm").exists())

    def wait_until(self, condition):
        while not condition():
            assert self.ours.is_alive() and self.theirs.is_alive(), "a job died"
            assert not self.ours.sidecar or self.ours.metrics()["stall_alarm"] == 0, "an alarm was raised"
            time.sleep(0.25)

    def play_round(self):
        """Lets each train until it pauses, and returns the round's number."""
        for go in (self.ours.folder / "go", self.theirs.folder / "go"):
            go.touch()
            self.wait_until(lambda go=go: not go.exists())
        self.rounds += 1
        print(f"round {self.rounds}, {'watched' if self.ours.sidecar else 'unwatched'}: steps of "
              f"{mean_step(self.theirs, [self.rounds]):.3f} s, ratio {self.ratio([self.rounds]):.4f}", flush=True)
        return self.rounds

    def ratio(self, rounds, kinds=("printed", "silent")):
        return mean_step(self.ours, rounds, kinds) / mean_step(self.theirs, rounds, kinds)


def mean_step(pod, rounds, kinds=("printed", "silent")):
    steps = (line.split() for line in pod.read("steps").splitlines())
    return statistics.fmean(float(seconds) for turn, kind, seconds in steps if int(turn) in rounds and kind in kinds)


def watch(twins, seconds):
    """Returns the rounds that were watched."""
    twins.ours.start_sidecar()
    began, rounds = time.time(), []
    while time.time() - began < seconds:
        rounds.append(twins.play_round())
    metrics = twins.ours.metrics()
    dumps, ras = (metrics[f'evidence_requests_total{{kind="{kind}"}}'] for kind in ("dump", "ras"))
    assert dumps > 0, "the job was never sampled"
    print(f"watched for {time.time() - began:.0f} s with no crash and no alarm: {metrics['stalls_total']:.0f} stalls, "
          f"straggler {metrics.get('straggler_rank')}, {dumps:.0f} dumps, {ras:.0f} RAS reports; "
          f"sidecar {twins.ours.footprint()}", flush=True)
    twins.ours.stop_sidecar()
    return rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="to watch for, in whole rounds")
    parser.add_argument("--bound-by", choices=("gpu", "python"), default="gpu", help="what a step spends its time in")
    options = parser.parse_args()
    skip_without_gpu()
    with (Pod(JOB, 2, ["--ras=after-failure"], BOUND_BY=options.bound_by) as ours,
          Pod(JOB, 2, None, BOUND_BY=options.bound_by) as theirs):
        ours.stop_sidecar()  # it has made the pipes' folder
        twins = Twins(ours, theirs)
        before = twins.play_round()
        watched = watch(twins, options.seconds)
        unwatched = [before, twins.play_round()]
        print(f"step time over the twin's: {twins.ratio(watched):.4f} watched, {twins.ratio(unwatched):.4f} unwatched; "
              f"watched, {twins.ratio(watched, ['silent']):.4f} in the silent steps, which are sampled, and "
              f"{twins.ratio(watched, ['printed']):.4f} in the others")


if __name__ == "__main__":
    main()

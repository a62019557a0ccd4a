"""A training step's share of Python. It holds the interpreter's lock, as a dump must, so that sampling would show."""
import itertools
import time


def work(rounds):
    # No allocation: a loop that makes numbers runs up to a third slower in one process than in its twin.
    for _ in itertools.repeat(None, rounds):
        pass


def rounds_for(seconds):
    began = time.perf_counter()
    work(50_000_000)
    return int(50_000_000 * seconds / (time.perf_counter() - began))

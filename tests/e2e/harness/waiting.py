"""Waits for conditions. A probe that raises never satisfies one, and a wait that fails says what it last saw."""
import os
import re
import time

from .commands import CommandError
from .kube import ApiError

# The limit of every wait. It only bounds a failing test, and emulated nodes vary widely in speed.
PATIENCE = float(os.environ.get("PATIENCE", 300))


def wait_for(probe, condition=bool, wanted="the condition", poll_seconds=0.7):
    """Returns the first result of probe() that satisfies the condition."""
    __tracebackhide__ = True
    deadline = time.monotonic() + PATIENCE
    while True:
        began = time.monotonic()
        try:
            seen = probe()
            if condition(seen):
                return seen
        except (ApiError, CommandError, LookupError) as error:
            seen = f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {PATIENCE:.0f} s for {wanted}, and last saw:\n{seen}")
        # A probe that starts programs takes processor time from the nodes.
        time.sleep(poll_seconds + min(2 * (time.monotonic() - began), 3))


def wait_equal(probe, expected):
    __tracebackhide__ = True
    wait_for(probe, lambda seen: seen == expected, repr(expected))


def wait_match(probe, pattern):
    __tracebackhide__ = True
    return wait_for(probe, lambda text: re.search(pattern, text, re.DOTALL), f"/{pattern}/")


def stays_equal(probe, expected, seconds):
    __tracebackhide__ = True
    end = time.monotonic() + seconds
    while True:
        is_last = time.monotonic() > end
        seen = probe()
        assert seen == expected, f"wanted {expected!r} for {seconds} s, and saw:\n{seen}"
        if is_last:
            return
        time.sleep(2)


def assert_match(text, pattern):
    """As in wait_match, a dot matches a line's end too."""
    __tracebackhide__ = True
    assert re.search(pattern, text, re.DOTALL), f"nothing matches /{pattern}/ in:\n{text}"

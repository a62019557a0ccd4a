import json

from . import BIN
from .commands import run
from .waiting import assert_match


def offline(*words):
    """`whichrank`, with no kubectl to call. It must find a failure."""
    return json.loads(run(BIN / "whichrank", *words, "-o", "json", exits=(1,), env={"PATH": ""}))


def save_bundle(ns, job, folder):
    file = folder / f"{job}.whichrank.tar.gz"
    ns.whichrank("bundle", f"job/{job}", "--file", file)
    return file


def assert_bundle_agrees(ns, job, folder, *flags):
    file = save_bundle(ns, job, folder)
    live = ns.whichrank_json("diagnose", f"job/{job}", *flags, exits=1)
    assert_match(live["reason"], "^[A-Z][a-z]+[A-Z]")
    assert offline("diagnose", file, *flags) == live

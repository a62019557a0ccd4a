"""Answers every question for stacks with 8 ranks of 30 threads, each with 40 frames. Writes its settings to `agent.env`."""
import json
import shlex
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench" / "sidecar"))
from stand_ins import Handler, serve  # noqa: E402

FRAMES = [f"{'function':_<60} (site_module_name.py:{line})" for line in range(40)]


class Agent(Handler):
    def answer(self, body):
        threads = [{"name": f"thread {number}", "frames": FRAMES} for number in range(30)]
        ranks = [{"pid": 100 + rank, "rank": rank, "stack": {"key": "k"}} for rank in range(8)]
        if json.loads(body)["threads"]:
            ranks = [{**rank, "threads": threads} for rank in ranks]
        return json.dumps({"ranks": ranks}).encode()


settings = serve(Path.cwd(), Agent)
Path("agent.env").write_text(
    "".join(f"export {name}={shlex.quote(settings[name])}\n" for name in ("WHICHRANK_AGENT", "WHICHRANK_CA")))
signal.pause()

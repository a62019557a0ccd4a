"""Answers a sidecar's reports with the file `reply`, and adds each to `reports`. Writes its settings to `operator.env`."""
import shlex
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench" / "sidecar"))
from stand_ins import Handler, serve  # noqa: E402


class Operator(Handler):
    def answer(self, body):
        with open("reports", "ab") as reports:
            reports.write(body + b"\n")
        return Path("reply").read_bytes()


settings = serve(Path.cwd(), Operator)
Path("operator.env").write_text(
    "".join(f"export {name}={shlex.quote(settings[name])}\n" for name in ("WHICHRANK_OPERATOR", "WHICHRANK_CA")))
signal.pause()

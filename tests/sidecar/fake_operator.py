"""Answers a sidecar's reports with the file `reply`, and adds each to `reports`. Writes its settings to `operator.env`."""
import http.server
import shlex
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench" / "sidecar"))
from stand_ins import serve  # noqa: E402


class Operator(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        with open("reports", "ab") as reports:
            reports.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        body = Path("reply").read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


settings = serve(Path.cwd(), Operator)
Path("operator.env").write_text(
    "".join(f"export {name}={shlex.quote(settings[name])}\n" for name in ("WHICHRANK_OPERATOR", "WHICHRANK_CA")))
signal.pause()

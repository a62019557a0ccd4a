"""What the sidecar's benchmarks put in the place of a cluster: servers on this machine, and ranks with no GPU."""
import http.server
import os
import ssl
import subprocess
import sys
import threading
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("BIN", ROOT / "build/bin")).resolve().parent


class Handler(http.server.BaseHTTPRequestHandler):
    """A subclass's answer(body) returns the reply to each POST."""
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        reply = self.answer(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def serve(folder, handler):
    """Serves `handler` over TLS. Returns the settings that make a sidecar take it for the operator and the agent."""
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt "
                   "-subj /CN=bench -addext subjectAltName=DNS:bench".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "crt", folder / "key")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"bench@127.0.0.1:{server.server_port}"
    return {"WHICHRANK_OPERATOR": address, "WHICHRANK_AGENT": address, "WHICHRANK_CA": (folder / "crt").read_text()}


def start_ranks(folder, count):
    """Ranks that call the NCCL plugin ten times a second, and count into `folder`."""
    job = {"NCCL_PROFILER_PLUGIN": BUILD / "lib/whichrank/libnccl-profiler-whichrank.so", "STEPS": "99999",
           "WHICHRANK_COUNTERS": folder}
    return [subprocess.Popen([sys.executable, ROOT / "tests/support/silent_rank.py", str(rank), str(count), "-1"], env=job)
            for rank in range(count)]

"""Stands in for a chat service's webhook, on the cluster's control machine. It prints each message on one line."""
import http.server
import json


class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(" ".join(message["text"].split()), flush=True)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


http.server.HTTPServer(("10.200.0.1", 9099), Hook).serve_forever()

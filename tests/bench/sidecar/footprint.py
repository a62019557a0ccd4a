#!/usr/bin/env python3
"""The sidecar's memory, threads and idle processor time, alone and as the chart runs it. Exits 1 if a target is missed.

Needs `scripts/build --tests` first, and 1.3 GiB in $TMPDIR. docs/benchmarks/sidecar.md has the method.
With --memory, which is a test, it checks only the injected sidecar's peak, under the inputs that raise it.
"""
import copy
import http.server
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stand_ins import BUILD, ROOT, serve, start_ranks

sys.path.insert(0, str(ROOT / "tests" / "gpu" / "sidecar"))
from rig import cpu_seconds, free_port, scrape, status_of  # noqa: E402

ONLY_MEMORY = sys.argv[1:] == ["--memory"]
IDLE_SECONDS = 60
MOST_MIB, MOST_THREADS, MOST_PERCENT = 24, 10, 0.1


class Cluster(http.server.BaseHTTPRequestHandler):
    """An operator that has nothing to ask, and an agent that has no output."""
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    is_crowded = False  # the operator keeps only so many connections

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_agent = self.path == "/v1/output"
        time.sleep(request["wait"] if is_agent else 0)
        answer = {"cursor": {}, "chunks": []} if is_agent else {"again_in": 5, "job": {"sample": False, "printed": 1}}
        body = json.dumps(answer).encode() + b"\n"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close" if self.is_crowded and not is_agent else "Keep-Alive")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def full_dump():
    """A recorded dump, grown to a full ring of 2,000 entries with 40 frames each."""
    dump = pickle.loads((ROOT / "tests/recordings/jobs/live-healthy/input/trace_0").read_bytes())
    frames = [dict(dump["entries"][0]["frames"][0], line=line) for line in range(40)]
    dump["entries"] = [dict(copy.deepcopy(dump["entries"][0]), record_id=i, collective_seq_id=i, frames=list(frames))
                       for i in range(2000)]
    return pickle.dumps(dump, 2)


def shared_mib(pid):
    """The part of RSS that is program and library files, which a node's sidecars share and the kernel can reclaim."""
    return int(Path(f"/proc/{pid}/status").read_text().split("RssFile:")[1].split()[0]) / 1024


def measure(name, folder, settings, inputs):
    port = free_port()
    folder.mkdir()
    sidecar = subprocess.Popen(
        [BUILD / "bin/whichrank-sidecar", "--log=*.log", "--dumps=trace_*", "--pipes=pipes/rank_",
         "--ras-address=off", f"--metrics-address=127.0.0.1:{port}",
         *(["--injected", "--watch-ranks", "--counters=."] if settings else [])],
        cwd=folder, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ranks = start_ranks(folder, 8 if settings else 0)
    met = True

    def worker():
        return int(Path(f"/proc/{sidecar.pid}/task/{sidecar.pid}/children").read_text() or sidecar.pid)

    def show(phase, extra=""):
        nonlocal met
        now, most, threads = status_of(worker())
        shared = shared_mib(worker())
        if worker() != sidecar.pid:  # the supervisor maps the same files, so only its own memory is added
            mib, _, its_threads = status_of(sidecar.pid)
            own = mib - shared_mib(sidecar.pid)
            now, most, threads = now + own, most + own, threads + its_threads
        met &= most < MOST_MIB and (ONLY_MEMORY or threads <= MOST_THREADS)
        print(f"{name:9} {phase:28} {now:5.1f} MiB now, {most:5.1f} at most, {shared:4.1f} shared, {threads} threads{extra}",
              flush=True)

    try:
        for step in range(5):
            time.sleep(1)
            with open(folder / "job.log", "a") as log:
                print(f"step {step} loss 0.5", file=log)
        if not ONLY_MEMORY:
            time.sleep(20)
            before = cpu_seconds(worker())
            time.sleep(IDLE_SECONDS)
            percent = 100 * (cpu_seconds(worker()) - before) / IDLE_SECONDS
            met &= percent < MOST_PERCENT
            show("idle", f", {percent:.3f}% of a core")

        expected = scrape(port)["log_bytes_total"]
        for phase, path in inputs.items():
            os.link(path, folder / path.name)
            expected += path.stat().st_size
            while scrape(port)["log_bytes_total"] < expected:
                time.sleep(0.5)
            time.sleep(2)
            show(phase)
        for rank in range(8):
            (folder / f"trace_{rank}").write_bytes(full_dump())
        time.sleep(5)
        show("eight full dumps")
        assert not any(name.startswith("errors_total") for name in scrape(port)), "the sidecar had trouble"
    finally:
        for process in [sidecar, *ranks]:
            process.kill()
    return met


def flood(path, count):
    with open(path, "w") as log:
        for i in range(count):
            print(f"[rank{i % 4096}]: Failure{i}Error: case {i * 7919}\n"
                  f"gpu-{i}:{i}:{i} [0] transport/net_ib.cc:1696 NCCL WARN NET/IB: Got completion from peer "
                  f"10.{i >> 16 & 255}.{i >> 8 & 255}.{i & 255}<{i % 65536}> with status={i % 22} opcode=0 len={i} "
                  f"vendor err {i} (Recv)", file=log)
    return path


def healthy_log(path, mib):
    subprocess.run(["cmake", "--build", BUILD, "--target", "whichrank-sidecar", "diagnosis_bench"],
                   stdout=subprocess.DEVNULL, check=True)
    with open(path, "w") as out:
        subprocess.run([BUILD / "tests/bench/diagnosis/diagnosis_bench", "log", str(mib), "0"], stdout=out, check=True)
    return path


with tempfile.TemporaryDirectory() as scratch:
    work = Path(scratch)
    cluster = serve(work, Cluster)
    errors = {"100,000 distinct errors": flood(work / "c.log", 50_000), "and 2,000,000": flood(work / "d.log", 1_000_000)}
    if ONLY_MEMORY:
        sys.exit(0 if measure("injected", work / "injected", cluster, errors) else 1)
    logs = {"a log of 100 MiB": healthy_log(work / "a.log", 100), "and one of 1 GiB": healthy_log(work / "b.log", 1024), **errors}
    results = [measure("alone", work / "alone", {}, logs), measure("injected", work / "injected", cluster, logs)]
    Cluster.is_crowded = True
    measure("crowded", work / "crowded", cluster, {})
sys.exit(0 if all(results) else 1)

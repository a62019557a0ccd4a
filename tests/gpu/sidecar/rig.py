"""Runs a PyTorch job as one pod on one GPU, and a sidecar beside it as another user. Needs root."""
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

SIDECAR_USER = 65532
SIDECAR = Path(os.environ.get("BIN", "build/bin")).resolve() / "whichrank-sidecar"


def skip_without_gpu():
    probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    if os.geteuid() != 0 or subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        print("SKIPPED: this test needs root, a GPU and PyTorch")
        sys.exit(77)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def scrape(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    lines = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode().splitlines()
    pairs = (line.removeprefix("whichrank_").rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in pairs}


def cpu_seconds(pid):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def status_of(pid):
    """Resident MiB now and at most, and threads."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return *(int(status[key].split()[0]) / 1024 for key in ("VmRSS", "VmHWM")), int(status["Threads"])


class Pod:
    """With `flags` of None there is no sidecar, and none of its settings."""

    def __init__(self, job, ranks, flags, **settings):
        self.folder = Path(tempfile.mkdtemp())
        self.folder.chmod(0o777)
        self.metrics_port = free_port()
        self.flags, self.sidecar = flags, None
        env = self.env = dict(os.environ, **settings, WORLD_SIZE=str(ranks), OMP_NUM_THREADS="1",
                              PYTHONPATH=str(Path(__file__).resolve().parent), MASTER_ADDR="127.0.0.1",
                              MASTER_PORT=str(free_port()), NCCL_SOCKET_IFNAME="lo",
                              NCCL_RAS_ADDR=f"127.0.0.1:{free_port()}")
        (self.folder / "job.log").touch()
        if flags is not None:
            env.update(NCCL_DEBUG="WARN", TORCH_FR_BUFFER_SIZE="2000", TORCH_NCCL_TRACE_BUFFER_SIZE="2000",
                       TORCH_NCCL_DUMP_ON_TIMEOUT="1", TORCH_FR_DUMP_TEMP_FILE=f"{self.folder}/trace_",
                       TORCH_NCCL_DEBUG_INFO_PIPE_FILE=f"{self.folder}/pipes/rank_")
            self.start_sidecar()
        with open(self.folder / "job.log", "a") as log:
            # NCCL takes ranks with different host ids for different machines, and lets them share the card.
            self.ranks = [subprocess.Popen([sys.executable, job], cwd=self.folder, stdout=log, stderr=log, umask=0o022,
                                           env=dict(env, RANK=str(rank), NCCL_HOSTID=f"rank-{rank}"))
                          for rank in range(ranks)]

    def start_sidecar(self):
        command = [shutil.copy(SIDECAR, self.folder), "--log=job.log", f"--pipes={self.folder}/pipes/rank_",
                   f"--metrics-address=127.0.0.1:{self.metrics_port}"]
        with open(self.folder / "out", "w") as out, open(self.folder / "said", "w") as said:
            self.sidecar = subprocess.Popen(command + self.flags, cwd=self.folder, env=self.env, stdout=out, stderr=said,
                                            user=SIDECAR_USER, group=SIDECAR_USER, extra_groups=[])
        while "serving metrics" not in self.read("said"):
            assert self.sidecar.poll() is None, self.read("said")
            time.sleep(0.05)

    def stop_sidecar(self):
        self.sidecar.terminate()
        self.sidecar.wait()
        self.sidecar = None

    def read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def is_alive(self):
        return all(rank.poll() is None for rank in self.ranks)

    def metrics(self):
        return scrape(self.metrics_port)

    def footprint(self):
        _, most, threads = status_of(self.sidecar.pid)
        return f"{most:.1f} MiB at most, {threads} threads"

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.read("job.log")[-3000:], self.read("out"), self.read("said"), sep="\n", flush=True)
        for process in self.ranks + ([self.sidecar] if self.sidecar else []):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)

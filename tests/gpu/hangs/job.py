"""One scenario's processes, under `whichrank run`."""
import json
import os
import pty
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from score import JOBS, WHICHRANK

HUNG_RANK_LIFE = 55


def whole_lines(path):
    """Of a file that is still being written."""
    return path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []


class Job:
    """It uses the ports from `port` to `port` + 3."""

    def __init__(self, scenario, port, built):
        self.scenario, self.folder, self.began = scenario, Path(tempfile.mkdtemp(prefix="job-")), time.time()
        self.lines, self.family, self.built = [], set(), built
        env = dict(os.environ, JOBS=JOBS, BUILT=built, MARKS=self.folder, FAULT=scenario.fault, GUILTY=" ".join(map(str, scenario.guilty)),
                   WORLD_SIZE=scenario.ranks, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, SPARE_PORT=port + 1,
                   NCCL_RAS_ADDR=f"127.0.0.1:{port + 2}", NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS=1,
                   LIFE=HUNG_RANK_LIFE if scenario.has_fault else 0,
                   TORCHINDUCTOR_COMPILE_THREADS=1, TORCHINDUCTOR_CACHE_DIR=self.folder / "inductor", **scenario.env)
        env = {key: str(value) for key, value in env.items()}
        preflight = "" if WHICHRANK.with_name("whichrank-preflight").exists() else "--preflight=off"
        command = f"exec {WHICHRANK} run --record=recording --events=events {preflight} {scenario.flags} -- {scenario.command}"
        has_terminal = scenario.expect == "ctrl-c"
        self.terminal, theirs = pty.openpty() if has_terminal else os.pipe()
        self.process = subprocess.Popen(["setsid", *["--ctty"] * has_terminal, "sh", "-c", command], cwd=self.folder, env=env,
                                        stdin=theirs if has_terminal else subprocess.DEVNULL, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.client = scenario.client and subprocess.Popen([sys.executable, JOBS / scenario.client], env=env, stderr=subprocess.DEVNULL)
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        try:
            with open(self.terminal, "rb") as output:
                for line in output:
                    self.lines.append((time.time(), line.decode(errors="replace").rstrip()))
        except OSError:  # a terminal's end
            pass

    def times(self, name):
        return [float(line) for line in whole_lines(self.folder / name)]

    def runs(self):
        return self.process.poll() is None

    def note_family(self):
        """A rank is no longer a descendant once its launcher has died."""
        try:
            self.family |= set(psutil.Process(self.process.pid).children(recursive=True)) if self.runs() else set()
        except psutil.Error:
            pass

    def survivors(self):
        return [process for process in self.family
                if process.is_running() and status_of(process) not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)]

    def observe(self):
        """What score() needs."""
        lines = list(self.lines)
        said = [(at, line.split("whichrank: ", 1)[1]) for at, line in lines if "whichrank: " in line]
        versions = [int(found[1]) for _, line in lines if (found := re.search(r"ncclGetVersion (\d+)", line))]
        return {"struck": max(self.times("fault"), default=None), "exit": self.process.poll(), "nccl": min(versions, default=None),
                "is_gone": not self.runs() and not self.survivors(),
                "reports": [line.removeprefix("result: ") for _, line in lines if line.startswith("result: ")],
                "said": [(at, line) for at, line in said if not line.startswith("Preflight")],
                "events": [json.loads(line) for line in whole_lines(self.folder / "events")]}

    def recording(self):
        """Without the machine's paths and name."""
        text = "".join(f"{line}\n" for line in whole_lines(self.folder / "recording"))
        paths = {JOBS: "/jobs", self.folder: "/run", self.built: "/built", WHICHRANK.parents[1]: "/whichrank", sys.prefix: "/python"}
        for path, plain in paths.items():
            text = text.replace(str(path), plain) if str(path) not in ("/", "/usr") else text
        return re.sub(rf"(?<![\w-]){re.escape(socket.gethostname())}(?![\w-]|\":)", "node-0", text)

    def end(self):
        self.note_family()
        self.process.terminate()
        for process in self.family:
            try:
                process.kill()
            except psutil.Error:
                pass
        for process in filter(None, (self.process, self.client)):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


def status_of(process):
    try:
        return process.status()
    except psutil.Error:
        return psutil.STATUS_DEAD

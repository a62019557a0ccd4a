"""Runs scenarios, several at once on one GPU, and keeps what they leave in one archive."""
import gzip
import importlib.util
import io
import json
import os
import re
import subprocess
import tarfile
import tempfile
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from job import Job
from scenarios import ALONE, SCENARIOS
from score import JOBS, Score, print_score, score

PLACES, MOST_SPINNING = int(os.environ.get("PLACES", 20)), 3
DEADLINE = time.time() + int(os.environ.get("SECONDS_IN_ALL", 420))
SHORTEST_JOB = 15
LONGEST_STEP = 75  # start-up and compiling included
SECONDS_AFTER_RIGHT = 2  # for a wrong verdict to follow, and for a later release to replay
SECONDS_BEFORE_CTRL_C = 4
LOGGED_LINES, LINES_OF_BROKEN_JOB = 300, 4
MARKED_COMMUNICATOR = '"marked":true'  # as a recording has it
FIRST_PORT = int(os.environ.get("FIRST_PORT", 21000))


class Archive:
    """It is rewritten after each scenario, so that a timeout loses nothing."""

    def __init__(self):
        self.path = Path(os.environ.get("OUT", "."), f"{os.environ.get('NAME', 'hangs')}.tar.gz")
        self.results, self.files, self.lock = {}, {}, threading.Lock()

    def add(self, name, run, output, recording):
        with self.lock:
            self.results[name] = run
            self.files |= {f"{name}.log": output.encode(), f"{name}.jsonl.gz": gzip.compress(recording.encode(), mtime=0),
                           "results.json": json.dumps(self.results).encode()}
            with tarfile.open(f"{self.path}.new", "w:gz", compresslevel=3) as archive:
                for path, content in self.files.items():
                    member = tarfile.TarInfo(path)
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
            os.rename(f"{self.path}.new", self.path)


def watch(job):
    scenario, interrupted, noted_at = job.scenario, False, 0
    while job.runs() and time.time() < DEADLINE:
        time.sleep(0.2)
        if time.time() > noted_at + 2:
            job.note_family()
            noted_at = time.time()
        struck = scenario.has_fault and max(job.times("fault"), default=None)
        if not struck:
            limit = max([job.began, *job.times("steps")]) + LONGEST_STEP
        else:
            found = score(scenario, job.observe())
            is_right = found.result.startswith("ok") and found.seconds is not None
            limit = struck + (found.seconds + SECONDS_AFTER_RIGHT if is_right else scenario.watch)
            if scenario.expect == "ctrl-c" and time.time() > struck + SECONDS_BEFORE_CTRL_C and not interrupted:
                interrupted = os.write(job.terminal, b"\x03")
        if time.time() > limit:
            return
    job.reader.join(1)


def run(name, port, built, archive):
    job = Job(SCENARIOS[name], port, built)
    try:
        watch(job)
        observed, recording, steps = job.observe(), job.recording(), job.times("steps")
        observed["had_markers"] = MARKED_COMMUNICATOR in recording
        found, zero = score(job.scenario, observed), observed["struck"] or job.began
        if job.runs() and time.time() >= DEADLINE and found.result in ("BROKEN", "SILENT", "NO RANK", "NO LINE"):
            found = Score("CUT SHORT")
        lines = list(job.lines)
        output = "".join(f"{at - zero:6.1f} {line[:400]}\n" for at, line in lines[-LOGGED_LINES:])
        if found.result == "BROKEN":
            errors = [line for _, line in lines if re.search("Error|error|not found|No such", line)] or [line for _, line in lines[::-1]]
            found = found._replace(summary=" | ".join([found.summary, *errors[:LINES_OF_BROKEN_JOB]]))
    finally:
        job.end()
    observed |= found._asdict() | {"began": job.began, "took": round(time.time() - job.began),
                                   "steps": [round(at - zero, 2) for at in steps]}
    archive.add(name, observed, output, recording)
    print_score(name, found, is_brief=True)
    return found


def start_building(folder):
    import nvidia.nccl
    nccl = Path(list(nvidia.nccl.__path__)[0])
    return subprocess.Popen(["nvcc", "-g", JOBS / "allreduce.cu", "-o", f"{folder}/allreduce", f"-I{nccl}/include", f"-L{nccl}/lib",
                             "-l:libnccl.so.2", f"-Xlinker=-rpath={nccl}/lib"])


def cache_bytecode(folder):
    """Where PyTorch was installed without bytecode, each process might compile it again."""
    if not os.path.exists(importlib.util.cache_from_source(importlib.util.find_spec("torch").origin)):
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"


def priority(name):
    """Jobs that exclude others go first, so that the last ones can all share the card."""
    scenario = SCENARIOS[name]
    return scenario.share < ALONE, not scenario.is_sensitive, not scenario.spins, not scenario.is_long, -scenario.share


def next_to_start(waiting, running):
    """The first that may run beside the others. A smaller job does not overtake one that only lacks places."""
    spinning, taken = sum(other.spins for other in running), sum(other.share for other in running)
    for name in waiting:
        scenario = SCENARIOS[name]
        if scenario.spins and (spinning >= MOST_SPINNING or any(other.is_sensitive for other in running)):
            continue
        if scenario.is_sensitive and spinning:
            continue
        return name if not running or taken + scenario.share <= PLACES else None
    return None


def run_all(names):
    waiting, futures, archive = sorted(names, key=priority), {}, Archive()
    with tempfile.TemporaryDirectory() as built, ThreadPoolExecutor(len(names)) as pool:
        cache_bytecode(built)
        compiler = any("$BUILT" in SCENARIOS[name].command for name in names) and start_building(built)
        while waiting and time.time() < DEADLINE - SHORTEST_JOB:
            running = {name: future for name, future in futures.items() if not future.done()}
            name = next_to_start(waiting, [SCENARIOS[other] for other in running])
            if name is None:
                wait(running.values(), 1, return_when=FIRST_COMPLETED)
                continue
            if "$BUILT" in SCENARIOS[name].command:
                compiler.wait()
            waiting.remove(name)
            futures[name] = pool.submit(run, name, FIRST_PORT + 10 * len(futures), built, archive)
    scores = {name: Score("BROKEN", summary=repr(future.exception())) if future.exception() else future.result()
              for name, future in futures.items()}
    for name, future in futures.items():
        if future.exception():
            print_score(name, scores[name])
    return scores | {name: Score("NOT RUN") for name in waiting}

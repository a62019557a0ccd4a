#!/usr/bin/python3
"""Runs generated commands bare and under `whichrank run`. What the job sees, prints and returns must be the same.

usage: differential.py [SEED...]
"""
import ctypes
import fcntl
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import socket
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

CASES = 400
PATIENCE = 60  # seconds; only a failure takes so long
JOB = ["/usr/bin/python3", "-IS", str(Path(__file__).resolve().with_name("job.py"))]
WHICHRANK = str(Path(os.environ.get("BIN", "build/bin"), "whichrank").resolve())
PR_SET_CHILD_SUBREAPER = 36
CHANNEL = 40
LAST_SIGNAL = signal.SIGRTMAX
WORDS = ["[PAD]", "[2]", "[]", "[0.9, 0.95]", "[INST] a, b [/INST]", '[{"a": 1}, {"b": 2}]', "", " ", "--", "-", "++", "%%", "{}",
         "--help", "-h", "--version", "--folder", "--preflight=enforce", "run", "diagnose", "-n", "a=b", "'", '"x"', "$HOME", "*",
         "\\", "a\nb", "\udcff\udcfe", "ü", "@file", "x" * 5000]
SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM,
           signal.SIGXCPU, signal.SIGWINCH, signal.SIGURG, signal.SIGPIPE, signal.SIGABRT, signal.SIGCONT, signal.SIGCHLD,
           signal.SIGRTMIN, signal.SIGRTMIN + 3]
OUTPUTS = ["pipe", "pipe", "pipe", "file", "appended", "terminal", "null", "full", "closed", "socket", "gone", "read late"]


def generate(seed):
    chance = random.Random(seed)
    case = {
        "arguments": [chance.choice(WORDS) if chance.random() < 0.7 else
                      "".join(chance.choices("[],-= ab", k=chance.randint(1, 6))) for _ in range(chance.randint(0, 6))],
        "flags": chance.choice([["--preflight=off", "--"], ["--preflight", "off"], ["--preflight=off", "--folder", "f", "--"],
                                ["--preflight=off", "--folder=/dev/null/f"], ["--"]]),
        "input": chance.choice(["pipe", "null", "closed", "terminal"]),
        "outputs": [chance.choice(OUTPUTS), chance.choice(OUTPUTS + ["same"] * 6)],
        "ignored": chance.sample([signal.SIGHUP, signal.SIGINT, signal.SIGCHLD, signal.SIGUSR2], chance.randint(0, 2)),
        "blocked": chance.sample([signal.SIGTERM, signal.SIGUSR1, signal.SIGCHLD], chance.randint(0, 1)),
        "limit": chance.choice([None] * 8 + [(resource.RLIMIT_FSIZE, 100_000), (resource.RLIMIT_NPROC, 64)]),
        "script": chance.random() < 0.1,
    }
    if case["limit"] and case["limit"][0] == resource.RLIMIT_NPROC and os.geteuid() != 0:
        case["limit"] = None  # this user's other processes would count
    if case["limit"] and case["limit"][0] == resource.RLIMIT_FSIZE:
        case["flags"] = ["--preflight=off"]  # a line of ours would take some of the file's allowance
    steps, has_front = [], True
    for _ in range(chance.randint(1, 7)):
        kind = chance.choice(["write"] * 4 + ["signal"] * 2 + ["kill"] * 2 + ["stop", "key"])
        if kind == "write":
            size = 1500 if "read late" in case["outputs"] else chance.choice([1, 300, 5000, 70_000, 600_000])
            steps.append(("write", chance.choice([1, 2]), chance.randrange(1000), size, chance.choice([50, 4096, 1 << 20]),
                          chance.choice([None, None, "output-relay"])))
        elif kind == "kill":
            victim = chance.choice(["front", "watcher", "output-relay", "signal-witness"])
            if victim == "front" and "terminal" in case["outputs"]:
                continue  # it leads the terminal's session here, so the kernel would hang the terminal up
            has_front &= victim != "front"
            steps.append(("kill", victim, chance.choice([signal.SIGKILL, signal.SIGSTOP]) if victim == "watcher" else signal.SIGKILL))
        elif kind == "key":
            steps.append(("key",))
        elif has_front and kind == "stop":
            steps.append(("stop", chance.choice(["process", "group", "job"])))
        elif has_front:
            steps.append(("signal", chance.choice(SIGNALS), chance.choice(["process", "group", "everyone", "Ctrl-C"])))
    if chance.random() < 0.25:
        steps.append(("write_late", chance.choice([1, 2]), seed))
    ends = [(0, 0)] * 3 + [(1, 0), (91, 0), (255, 0), (0, signal.SIGKILL), (0, signal.SIGTERM), (0, signal.SIGSEGV)]
    return case | {"steps": steps, "end": chance.choice(ends)}


def state_of(pid):
    try:
        name, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").split("(", 1)[1].rsplit(") ", 1)
        return name, rest[0]
    except OSError:
        return "", "Z"


def has_pending_signal(pid):
    return bool(re.search(r"ShdPnd:\s*0*[1-9a-f]", Path(f"/proc/{pid}/status").read_text()))


def descendants(pid):
    try:
        children = [int(word) for task in Path(f"/proc/{pid}/task").iterdir() for word in (task / "children").read_text().split()]
    except OSError:
        children = []
    return [found for child in children for found in (child, *descendants(child))]


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.005)


def send_signal(pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass


class Output:
    """One destination of the job's output, and all that arrives there."""

    def __init__(self, kind, path, terminal):
        self.kind, self.path, self.data, self.ours, self.theirs = kind, path, b"", None, None
        if kind in ("pipe", "read late", "gone"):
            self.ours, self.theirs = os.pipe()
        elif kind == "socket":
            self.ours, self.theirs = (end.detach() for end in socket.socketpair())
        elif kind == "terminal":
            self.ours, self.theirs = map(os.dup, terminal)
        elif kind in ("file", "appended"):
            path.write_bytes(b"earlier\n" * (kind == "appended"))
            self.theirs = os.open(path, os.O_WRONLY | (os.O_APPEND if kind == "appended" else 0))
        elif kind != "closed":
            self.theirs = os.open(f"/dev/{kind}", os.O_WRONLY)
        if kind == "gone":
            self.ours = os.close(self.ours)
        self.reader = threading.Thread(target=self.read, daemon=True)

    def started(self):
        if self.theirs is not None:
            os.close(self.theirs)
        if self.kind != "read late":
            self.reader.start()

    def read(self):
        pieces = []
        try:
            while self.ours is not None and (piece := os.read(self.ours, 1 << 16)):
                pieces.append(piece)
        except OSError:
            pass  # how a terminal ends
        self.data = b"".join(pieces)

    def all(self):
        self.reader.join(PATIENCE)
        assert not self.reader.is_alive(), f"the {self.kind} is still open"
        if self.ours is not None:
            os.close(self.ours)
        return self.path.read_bytes() if self.kind in ("file", "appended") else self.data


class Run:
    def __init__(self, case, folder, is_wrapped):
        self.case, self.is_wrapped, self.seen, self.killed = case, is_wrapped, [], set()
        first, second = case["outputs"]
        self.terminal = os.openpty()
        termios.tcsetwinsize(self.terminal[1], (31, 99))
        self.has_terminal = "terminal" in (first, second)
        is_one = second == "same" or first == second == "terminal"
        self.outputs = [Output(kind, folder / f"out{i}", self.terminal) for i, kind in enumerate([first] if is_one else [first, second])]
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.channel.settimeout(PATIENCE)
        script = folder / "no-first-line"
        script.write_text(f'exec {" ".join(JOB)} "$@"\n')
        script.chmod(0o755)
        command = ([str(script)] if case["script"] else JOB) + case["arguments"]
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.become([WHICHRANK, "run", *case["flags"], *command] if is_wrapped else ["/usr/bin/env", *command], folder, theirs)
            finally:
                os._exit(99)
        theirs.close()
        os.close(self.terminal[1])
        for output in self.outputs:
            output.started()
        self.job = self.answer()

    def become(self, command, folder, channel):
        os.setsid()
        if self.has_terminal:
            fcntl.ioctl(self.terminal[1], termios.TIOCSCTTY, 0)
        os.chdir(folder)
        os.dup2(channel.fileno(), CHANNEL)
        given, giver = os.pipe()
        os.write(giver, b"in\0\xff")
        inputs = {"pipe": given, "closed": None, "terminal": self.terminal[1] if self.has_terminal else given}
        source = inputs.get(self.case["input"], os.open("/dev/null", os.O_RDONLY))
        for number, descriptor in enumerate([source, self.outputs[0].theirs, self.outputs[-1].theirs]):
            os.close(number) if descriptor is None else os.dup2(descriptor, number)
        for number in self.case["ignored"]:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.case["blocked"])
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if self.case["limit"]:
            resource.setrlimit(self.case["limit"][0], [self.case["limit"][1]] * 2)
        os.execve(command[0], command, {"PATH": "/usr/bin:/bin", "CHANNEL": str(CHANNEL), "ODD": "[a, b]"})

    def answer(self):
        return json.loads(self.channel.recv(1 << 20) or '"the job has ended"')

    def tell(self, *request):
        self.channel.send(json.dumps(request).encode())

    def ask(self, *request):
        self.tell(*request)
        self.seen.append(self.answer())

    def ours(self, role):
        """The live processes of that role. In a bare run there are none."""
        if role == "front":
            return [self.pid] if self.pid != self.job and state_of(self.pid)[1] != "Z" else []
        name = "whichrank" if role == "watcher" else role
        states = {pid: state_of(pid) for pid in descendants(os.getpid()) if pid not in (self.pid, self.job)}
        return [pid for pid, (found, state) in states.items() if found == name and state != "Z"]

    def kill(self, role, number):
        before = self.ours(role)
        if not before:
            return
        victim = random.choice(before)
        if role == "signal-witness" and "front" not in self.killed:
            # One that is killed between getting a signal and reporting it takes the news along: see docs/run.md.
            until(lambda: not has_pending_signal(victim) and state_of(victim)[1] == "S", "the witness to report")
        send_signal(victim, number)
        self.killed.add(role)
        if number == signal.SIGKILL:
            until(lambda: state_of(victim)[1] == "Z", "its end")
        if role == "output-relay" or (role == "signal-witness" and "front" not in self.killed):
            until(lambda: len(self.ours(role)) >= 2, f"a new {role}")

    def write(self, number, seed, size, piece, victim):
        self.tell("write", number, seed, size, piece)
        if victim:
            self.kill(victim, signal.SIGKILL)
        self.seen.append(self.answer())

    def signal(self, number, how):
        self.ask("block_signals")
        self.tell("count_signals")
        if how == "Ctrl-C" and self.has_terminal:
            fcntl.ioctl(self.terminal[0], 0x40045436, signal.SIGINT)  # TIOCSIG: the key's signal, without its echo
        elif how == "everyone":
            for pid in descendants(os.getpid()):
                send_signal(pid, number)
        else:
            os.kill(self.pid if how == "process" else -self.pid, number)
        if how != "process":
            until(lambda: not has_pending_signal(self.job), "the signal")
        os.kill(self.pid, LAST_SIGNAL)
        self.seen.append(self.answer())

    def stop(self, resumed_through):
        self.tell("stop")
        until(lambda: state_of(self.pid)[1] == "T", "the stop to show")
        os.kill({"process": self.pid, "group": -self.pid, "job": self.job}[resumed_through], signal.SIGCONT)
        self.seen.append(self.answer())
        until(lambda: state_of(self.pid)[1] != "T", "the stop to end")

    def key(self):
        self.ask("read_key")

    def write_late(self, number, seed):
        self.ask("write_late", number, seed)

    def play(self):
        self.ask("look")
        if self.case["input"] != "terminal":
            self.ask("read_input")
        for name, *arguments in self.case["steps"]:
            getattr(self, name)(*arguments)
        self.tell("end", *self.case["end"])
        status = os.waitpid(self.pid, 0)[1]
        if "front" in self.killed:
            status = os.waitpid(self.job, 0)[1]
            for pid in self.ours("watcher"):
                send_signal(pid, signal.SIGCONT)
        for output in self.outputs:
            if output.kind == "read late":
                output.reader.start()
        until(lambda: all(state_of(pid)[1] == "Z" for pid in descendants(os.getpid())), "all processes to end")
        printed = [output.all() for output in self.outputs]
        os.close(self.terminal[0])
        return {"seen": self.seen, "status": status, "printed": printed}


def without_our_lines(printed, bare):
    """A line of ours may have had to end the job's own line first."""
    pieces = re.split(rb"whichrank: [^\n]*\n", printed)
    pattern = b"".join(re.escape(re.sub(rb"\r?\n$", b"", piece)) + rb"(\r?\n)?" for piece in pieces[:-1] if piece)
    is_same = bare.endswith(pieces[-1]) and re.fullmatch(pattern, bare[:len(bare) - len(pieces[-1])]) if len(pieces) > 1 else False
    return bare if is_same else printed


def compare(seed):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    case = generate(seed)
    try:
        with tempfile.TemporaryDirectory() as folder:
            bare = Run(case, Path(folder), False).play()
            run = Run(case, Path(folder), True)
            wrapped = run.play()
        assert isinstance(bare["seen"][0], dict), "the bare job did not run"
        wrapped["printed"][-1] = without_our_lines(wrapped["printed"][-1], bare["printed"][-1])
        for key, expected in bare.items():
            for left, right in zip(expected, wrapped[key]) if key != "status" else [(expected, wrapped[key])]:
                if isinstance(left, dict):
                    left, right = ({name: one[name] for name in left if left[name] != right[name]} for one in (left, right))
                assert left == right, f"{key} differs:\n  bare    {str(left)[-500:]}\n  wrapped {str(right)[-500:]}"
        return run.killed, None
    except (AssertionError, OSError) as error:
        for pid in descendants(os.getpid()):
            send_signal(pid, signal.SIGKILL)
        return set(), f"seed {seed}: {type(error).__name__}: {error}\n  {case | {'arguments': '...'}}"


def main():
    seeds = [int(word) for word in sys.argv[1:]] or range(CASES)
    with multiprocessing.Pool(6, maxtasksperchild=1) as pool:
        results = pool.map(compare, seeds, chunksize=1)
    failures = [failure for _, failure in results if failure]
    print(*failures[:10], sep="\n")
    kills = {role: sum(role in killed for killed, _ in results) for role in ("front", "watcher", "output-relay", "signal-witness")}
    print(f"{len(seeds) - len(failures)} of {len(seeds)} commands ran the same. Cases in which each was killed: {kills}")
    assert sys.argv[1:] or failures or min(kills.values()) >= 10, "too few of our processes were found to kill"
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

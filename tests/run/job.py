"""The job of differential.py. It does what the test asks over a socket, and answers with what it saw."""
import fcntl
import json
import os
import resource
import signal
import socket
import stat
import sys
import termios

OURS = {"NCCL_PROFILER_PLUGIN", "WHICHRANK_COUNTERS", "WHICHRANK_TRACER"}
LAST_SIGNAL = signal.SIGRTMAX


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except (OSError, termios.error) as error:
        return f"errno {error.args[0]}"


def descriptor(number):
    status = os.fstat(number)
    is_null = status.st_rdev == os.stat("/dev/null").st_rdev
    return {"kind": "pipe or null" if is_null or stat.S_ISFIFO(status.st_mode) else stat.S_IFMT(status.st_mode),
            "flags": fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK),
            "in front": attempt(lambda: os.tcgetpgrp(number) == os.getpgrp()),
            "window": attempt(lambda: tuple(os.get_terminal_size(number))),
            "sync": attempt(os.fsync, number)}


def look():
    with open("/proc/self/status") as status:
        settings = [line for line in status if line.startswith(("SigBlk", "SigIgn", "Umask"))]
    return {"arguments": sys.argv[1:], "settings": settings, "folder": os.getcwd(), "nice": os.nice(0),
            "environment": {name: value for name, value in os.environ.items() if name not in OURS},
            "descriptors": [attempt(descriptor, number) for number in range(64)],
            "limits": [resource.getrlimit(limit) for limit in range(16)],
            "children": attempt(os.waitpid, -1, os.WNOHANG)}


def text(seed, size):
    line = f"step {seed} loss 0.5 \xff\r\0 ".encode("latin-1") * 7 + b"\n"
    return (line * (size // len(line) + 1))[:size]


def write(number, seed, size, piece):
    data = memoryview(text(seed, size))
    while data:
        data = data[os.write(number, data[:piece]):]


def write_late(number, seed):
    """As an uploader or a slow tee does, which prints after the job has ended."""
    block_signals()  # the end of a terminal's session brings a SIGHUP
    ended, held = os.pipe()
    if os.fork() == 0:
        os.close(held)
        channel.close()
        os.read(ended, 1)
        signal.sigtimedwait([], 0.2)
        attempt(write, number, seed, 3000, 100)
        os._exit(0)


def block_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def count_signals():
    seen = []
    while (number := signal.sigwait(signal.valid_signals())) != LAST_SIGNAL:
        seen.append(int(number))
    return sorted(seen)


def read_key():
    """As curses does: the mode is set on the output, and the key is read from the input."""
    before = termios.tcgetattr(1)
    termios.tcsetattr(1, termios.TCSANOW, [*before[:3], before[3] & ~(termios.ICANON | termios.ECHO), *before[4:]])
    return termios.tcgetattr(0)[3] & termios.ICANON


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)


def end(code, number):
    if number:
        attempt(signal.signal, number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
    os._exit(code)


def read_input():
    return os.read(0, 100).hex()


channel = socket.socket(fileno=int(os.environ["CHANNEL"]))
channel.send(json.dumps(os.getpid()).encode())
while request := channel.recv(4096):
    name, *arguments = json.loads(request)
    channel.send(json.dumps(attempt(globals()[name], *arguments)).encode())

#!/usr/bin/env python3
"""How long after its ranks stop a sidecar tells the operator, by what the node's agent does. Exits 1 if an agent that
does not answer delays that by more than a second, or if a heartbeat is missed.

usage: silent_agent.py [RUNS [SIDECAR]]    needs `scripts/build` first
"""
import json
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stand_ins import ROOT, Handler, serve, start_ranks

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 3
SIDECAR = sys.argv[2] if len(sys.argv) > 2 else ROOT / "build/bin/whichrank-sidecar"
HEARTBEAT, MOST_EXTRA, GIVE_UP = 5, 1, 45


class Operator(Handler):
    reports = []  # when each came, and whether it told of a standstill

    def answer(self, body):
        self.reports.append((time.monotonic(), json.loads(body).get("activity", {}).get("overdue", False)))
        return json.dumps({"again_in": HEARTBEAT}).encode()


def agent_sockets(behaviour):
    """The first is the agent's port. A kernel drops the packets for a port whose queue of connections is full."""
    agent = socket.socket()
    agent.bind(("127.0.0.1", 0))
    if behaviour != "refuses":
        agent.listen(0 if behaviour == "drops packets" else 64)
    return [agent, socket.create_connection(agent.getsockname())] if behaviour == "drops packets" else [agent]


def measure(behaviour, settings):
    """The time from the ranks' stop to its report, and the longest without a report from the sidecar's start on."""
    sockets = agent_sockets(behaviour)
    settings = dict(settings, WHICHRANK_AGENT=f"bench@127.0.0.1:{sockets[0].getsockname()[1]}")
    with tempfile.TemporaryDirectory() as folder:
        ranks = start_ranks(folder, 2)
        time.sleep(2)
        Operator.reports.clear()
        began = time.monotonic()
        sidecar = subprocess.Popen([SIDECAR, "--watch-ranks", f"--counters={folder}", "--metrics-address=off"],
                                   env=settings, stderr=subprocess.DEVNULL)
        try:
            time.sleep(HEARTBEAT + 2)
            for rank in ranks:
                rank.send_signal(signal.SIGSTOP)
            stopped = time.monotonic()
            while not (told := [at for at, overdue in Operator.reports if overdue and at > stopped]):
                assert time.monotonic() - stopped < GIVE_UP, "the standstill was never reported"
                time.sleep(0.05)
            time.sleep(HEARTBEAT + 1)
            times = [began, *(at for at, _ in Operator.reports), time.monotonic()]
            return told[0] - stopped, max(later - earlier for earlier, later in zip(times, times[1:]))
        finally:
            for process in [sidecar, *ranks]:
                process.kill()
                process.wait()


with tempfile.TemporaryDirectory() as scratch:
    cluster = serve(Path(scratch), Operator)
    delays, met = {}, True
    for agent_does in ("refuses", "stays silent", "drops packets"):
        runs = [measure(agent_does, cluster) for _ in range(RUNS)]
        delays[agent_does] = statistics.median(delay for delay, _ in runs)
        extra, gap = delays[agent_does] - delays["refuses"], max(gap for _, gap in runs)
        met &= extra <= MOST_EXTRA and gap <= HEARTBEAT + 0.2
        print(f"the agent {agent_does:13}  reported after {delays[agent_does]:4.1f} s ({extra:+.1f}), "
              f"at most {gap:.1f} s between reports", flush=True)
sys.exit(0 if met else 1)

"""The measurements of tests/bench/agent/run."""
import contextlib
import json
import pathlib
import re
import statistics
import time

from harness import BIN, rig
from harness.beside import Operator
from harness.commands import run
from harness.namespace import INJECTED, Namespace
from harness.waiting import wait_equal, wait_for
from node import Node

JOB = "/usr/bin/python3 -S tests/bench/agent/job.py"
PODS = 8
MOST_CPU_PERCENT, MOST_MEMORY_MIB, MOST_DELAY_RATIO = 1, 128, 1.25


def processes():
    """The agent, and then its watchers."""
    agent = run("pgrep", "--newest", "-f", f"^{BIN}/whichrank-agent").strip()
    return [pathlib.Path("/proc") / pid for pid in [agent, *run("pgrep", "--parent", agent, "whichrank-side").split()]]


def cpu_seconds(process):
    """By the process's own clock, which counts the threads that have ended too."""
    return time.clock_gettime((~int(process.name) << 3) | 2)


def memory_mib(process):
    """Pages that several processes map count once among them."""
    return int(re.search(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.M)[1]) / 1024


class Jobs:
    def __init__(self, node, ns):
        self.node, self.ns, self.began = node, ns, {}

    def start(self, name):
        self.began[name] = time.time() + 2
        self.node.run_pod(self.ns, name, *(f"{JOB} healthy {rank} 2" for rank in range(2)),
                          BEGAN=str(self.began[name]), HANG=str(self.node.root / f"{name}.hang"))

    def state(self, name):
        shown = json.loads(self.ns.pod(name).annotation("ranks") or "{}")
        return shown.get("state"), shown.get("source")

    def seconds_to_name_hang(self, name):
        step = int((time.time() + 1 - self.began[name]) * 10)
        (self.node.root / "next").write_text(str(step))
        (self.node.root / "next").rename(self.node.root / f"{name}.hang")
        wait_for(lambda: self.ns.pod(name).annotation("diagnosis"), lambda said: "Rank 1" in said and "job.py" in said,
                 poll_seconds=0.05)
        return time.time() - (self.began[name] + step / 10)


def measure(operator, node, seconds):
    jobs = Jobs(node, Namespace(operator.cluster, "team", INJECTED))
    names = [f"job-{number}" for number in range(PODS)]
    for name in names:
        jobs.start(name)
    wait_equal(lambda: {jobs.state(name) for name in names}, {("moving", "counters")})
    time.sleep(15)
    everyone, writes = processes(), operator.metric("api_writes_total")
    assert len(everyone) == PODS + 1
    before = [cpu_seconds(process) for process in everyone]
    time.sleep(seconds)
    cpu = [100 * (cpu_seconds(process) - used) / seconds for process, used in zip(everyone, before)]
    memory = [memory_mib(process) for process in everyone]
    writes = (operator.metric("api_writes_total") - writes) / PODS / (seconds / 60)
    print(f"CPU: {sum(cpu):.2f}% of a core (the agent {cpu[0]:.2f}%, {PODS} watchers {sum(cpu[1:]):.2f}%)")
    print(f"memory: {sum(memory):.0f} MiB (the agent {memory[0]:.0f}, the watchers {sum(memory[1:]):.0f})")
    print(f"writes: {writes:.2f} a minute for each job, the node's own included")

    alone = [jobs.seconds_to_name_hang(name) for name in names[:PODS // 2]]
    node.run_pod(jobs.ns, "flood", f"{JOB} flood")
    node.run_pod(jobs.ns, "corrupt", f"{JOB} corrupt")
    wait_equal(lambda: {jobs.ns.pod(name).label("watched-by") for name in ("flood", "corrupt")}, {"agent"})
    beside = [jobs.seconds_to_name_hang(name) for name in names[PODS // 2:]]
    ratio = statistics.median(beside) / statistics.median(alone)
    for words, times in ("alone", alone), ("beside a flood and corrupt counters", beside):
        print(f"a hang is named {words}: {', '.join(f'{time:.1f}' for time in times)} s")
    print(f"ratio of the medians: {ratio:.2f}; memory then: {sum(map(memory_mib, processes())):.0f} MiB")
    return sum(cpu) < MOST_CPU_PERCENT and sum(memory) < MOST_MEMORY_MIB and ratio < MOST_DELAY_RATIO


def main(seconds=120):
    cluster = rig.Cluster(pathlib.Path(f"{rig.STATE}-agent-bench"))
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.down)
        cluster.rig("up", 0)
        operator = Operator(cluster)
        stack.callback(operator.stop)
        operator.port = 443  # where the agent looks for it
        operator.install().lead().wait_for_webhook()
        node = Node(operator)
        agent = stack.enter_context(node.start_agent())
        stack.callback(lambda: print(agent.output(), end=""))
        stack.callback(node.stop)
        return 0 if measure(operator, node, seconds) else 1

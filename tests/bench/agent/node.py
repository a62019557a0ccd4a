"""A node without a kubelet, whose agent runs natively."""
import os
import subprocess
import time

from harness import BIN, ROOT
from harness.beside import save_account
from harness.commands import run
from harness.waiting import wait_for
from harness.workloads import gpu_pod

NODE = "node-1"
PLUGIN = "libnccl-profiler-whichrank.so"


class Node:
    def __init__(self, operator):
        self.cluster, self.chart = operator.cluster, operator.chart
        self.root = self.cluster.state / "node"
        self.cgroups, self.logs, self.ranks = self.root / "cgroups", self.root / "logs", []
        for folder in self.cgroups, self.logs:
            folder.mkdir(parents=True)
        # A hierarchy of its own, with no controller: only the names matter.
        run("mount", "-t", "cgroup", "-o", "none,name=whichrank-bench", "none", self.cgroups)
        (self.root / "hosts").write_text("127.0.0.1 localhost whichrank.whichrank.svc\n")
        run("mount", "--bind", self.root / "hosts", "/etc/hosts")
        operator.add_nodes(1)
        self.pod = wait_for(lambda: self.chart.agent_on(NODE))

    def start_agent(self):
        token = self.root / "token"
        token.write_text(self.chart.token_for_operator(self.pod.name))
        return self.cluster.start_on_control(
            "agent", BIN / "whichrank-agent", "--secret=whichrank-agent-tls", "--operator=whichrank.whichrank.svc",
            "--address=:8444", "--metrics-address=:8081", f"--pod-logs={self.logs}",
            KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=6443, WHICHRANK_POD_NAMESPACE="whichrank",
            WHICHRANK_NODE_NAME=NODE, WHICHRANK_POD_IP="127.0.0.1", WHICHRANK_TOKEN_FILE=token,
            WHICHRANK_SERVICE_ACCOUNT=save_account(self.cluster, "agent", self.chart.token("whichrank-agent")))

    def run_pod(self, ns, name, *commands, **variables):
        """A Guaranteed pod under Kueue, which gets no sidecar. Each command is a process of it."""
        manifest = gpu_pod(name, {"kueue.x-k8s.io/queue-name": "team"}, nodeName=NODE, restartPolicy="Never")
        manifest["spec"]["containers"][0]["resources"]["limits"].update(cpu="1", memory="1Gi")
        pod = ns.create(manifest)
        assert pod.injected == ["preflight"], pod.injected
        volume = self.root / f"pods/{pod.uid}/volumes/kubernetes.io~projected/whichrank-nccl"
        log, cgroup = self.logs / f"{ns.name}_{name}_{pod.uid}/trainer/0.log", self.cgroups / f"pod{pod.uid}"
        for folder in volume, log.parent, cgroup:
            folder.mkdir(parents=True)
        run("mount", "-t", "tmpfs", "none", volume)
        wait_for((volume / PLUGIN).exists, poll_seconds=0.05)
        short = self.root / name  # a socket's path has at most 107 bytes
        short.symlink_to(volume)
        environment = os.environ | {"WHICHRANK_COUNTERS": str(short), "NCCL_PROFILER_PLUGIN": str(short / PLUGIN)}
        with open(log, "a") as output:
            self.ranks += [subprocess.Popen(["sh", "-c", f"echo $$ >{cgroup}/cgroup.procs; exec {command}"], cwd=ROOT,
                                            env=environment | variables, stdout=output) for command in commands]
        running = {"running": {"startedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}}
        ns.patch("Pod", name, {"status": {"phase": "Running", "containerStatuses": [
            {"name": "trainer", "image": "", "imageID": "", "ready": True, "restartCount": 0, "state": running}]}},
            "status")

    def stop(self):
        for rank in self.ranks:
            rank.kill()
            rank.wait()
        for cgroup in self.cgroups.glob("pod*"):
            cgroup.rmdir()
        for mount in *self.root.glob("pods/*/volumes/*/*"), self.cgroups:
            run("umount", mount)

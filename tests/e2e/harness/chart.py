"""The chart's release, in the namespace `whichrank`."""
import contextlib
import json
import re

import yaml

from . import E2E
from .kube import Client
from .waiting import wait_equal, wait_for
from .workloads import HOSTNAME, gpu_pod

CHAT_URL = "http://10.200.0.1:9099/hook"  # stand_ins/chat.py


def merged(base, changes):
    """As in Helm, None removes a key."""
    both = base | {key: merged(base[key], value) if isinstance(value, dict) and key in base else value
                   for key, value in changes.items()}
    return {key: value for key, value in both.items() if changes.get(key, "") is not None}


def values_in(name):
    return yaml.safe_load((E2E / f"manifests/{name}.yaml").read_text())


def usual_values(*changes):
    values = yaml.safe_load((E2E / "values.yaml").read_text())
    for change in changes:
        values = merged(values, change)
    return values


def samples(metrics, name):
    """The values of one metric, by its labels as they are printed."""
    lines = re.findall(rf"^whichrank_{name}(\{{.*\}})? (\S+)$", metrics, re.M)
    return {labels: float(value) for labels, value in lines}


class Chart(Client):
    def __init__(self, cluster):
        super().__init__(cluster.api, "whichrank")
        self.cluster = cluster

    def helm(self, *words, **options):
        return self.cluster.run("helm", "--namespace", self.name, *words, **options)

    def apply(self, values, *flags, **options):
        return self.helm("upgrade", "--install", "whichrank", "charts/whichrank", "--create-namespace", "--values", "-",
                         *flags, stdin=json.dumps(values), **options)

    def refusal_of(self, values):
        return self.apply(values, exits=(1,), with_stderr=True)

    def is_installed(self):
        return "whichrank" in self.helm("list", "--short").split()

    def prepare_namespace(self):
        if self.name not in self.names("Namespace"):
            self.add("Namespace", self.name)
            self.add("Secret", "chat", stringData={"url": CHAT_URL})

    def ensure(self, values):
        """Installs or upgrades the release, unless it has these values, and waits until it works."""
        self.prepare_namespace()
        if not self.is_installed() or json.loads(self.helm("get", "values", "whichrank", "-o", "json")) != values:
            self.apply(values, "--wait", "--timeout", "8m")
        self.wait_until_working()

    def wait_until_working(self):
        def are_all_ready(pods, count):
            return len(pods) == count and all(pod.has_condition("Ready") for pod in pods)

        wait_for(lambda: self.pods("operator"), lambda pods: are_all_ready(pods, 2))
        wait_for(lambda: self.pods("agent"), lambda pods: are_all_ready(pods, len(self.names("Node"))))
        wait_for(lambda: self.metric("nodes_reporting").get("", 0), lambda count: count >= len(self.names("Node")))
        trial = gpu_pod("trial", labels={"whichrank.dev/inject": "enabled"})
        wait_equal(lambda: self.cluster.client.create(trial, dry_run=True).injected, ["preflight", "sidecar"])

    def uninstall(self):
        if self.is_installed():
            self.helm("uninstall", "whichrank", "--wait")

    def remove_definitions(self):
        for name in self.names("CustomResourceDefinition"):
            if name.endswith(".whichrank.dev"):
                self.cluster.kubectl("delete", "customresourcedefinition", name)

    def pods(self, component):
        return self.list("Pod", f"app.kubernetes.io/component={component}")

    def agent_on(self, node):
        return [pod for pod in self.pods("agent") if pod.node == node][0]

    def agent_url(self, node):
        return f"https://{self.agent_on(node)['status']['podIP']}:8443"

    def leader(self):
        holder = self.get("Lease", "whichrank")["spec"]["holderIdentity"]
        return [pod for pod in self.pods("operator") if holder == f"https://{pod['status'].get('podIP')}:8443"][0]

    def kill_leader(self):
        leader = self.leader()
        self.cluster.node(leader.node).kill_container(leader.main)

    def restarts(self):
        return sum(pod.main["restartCount"] for pod in self.pods("operator") + self.pods("agent"))

    def metric(self, name, pod=None):
        """Of the leader, unless a pod is given."""
        path = self.path("Pod", f"{(pod or self.leader()).name}:8080", "proxy/metrics")
        return samples(self.api.request("GET", path), name)

    def confine_agents(self, node):
        """To the node of that name. None lets them run everywhere again."""
        selector = {"nodeSelector": {HOSTNAME: node}}
        self.patch("DaemonSet", "whichrank-agent", {"spec": {"template": {"spec": selector}}})
        if node:
            wait_equal(lambda: [pod for pod in self.pods("agent") if pod.node != node], [])

    @contextlib.contextmanager
    def agents_only_on(self, node):
        try:
            self.confine_agents(node)
            yield
        finally:
            self.confine_agents(None)

    def move_operator_off(self, node):
        """So that the node's death is not also a change of leader."""
        node.patch({"spec": {"unschedulable": True}})
        try:
            for pod in self.pods("operator"):
                if pod.node == node.name:
                    self.delete("Pod", pod.name)
            self.wait_until_working()
            wait_for(lambda: [pod.node for pod in self.pods("operator")],
                     lambda nodes: len(nodes) == 2 and not {None, node.name} & set(nodes))
        finally:
            node.patch({"spec": {"unschedulable": None}})
        self.wait_until_working()

    def trouble(self):
        anyhow = {"exits": (0, 1), "with_stderr": True}
        logs = ["logs", "-l", "app.kubernetes.io/name=whichrank", "--prefix", "--tail=20"]
        return "\n".join([self.cluster.kubectl("-n", self.name, "get", "nodes,pods", "-o", "wide", **anyhow),
                          self.cluster.kubectl("-n", self.name, *logs, **anyhow)])

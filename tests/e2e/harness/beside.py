"""Our programs beside an API server that has no kubelets, and nodes that exist only as objects."""
import json
import shutil

from . import BIN, RECORDINGS
from .chart import Chart, merged, samples
from .commands import CommandError
from .rig import FAULT_TAINT, Node
from .waiting import wait_equal, wait_for
from .workloads import gpu_pod

TIMEOUT_LOG = RECORDINGS / "stall/input/trainer-0.log"
SIDECAR = [BIN / "whichrank-sidecar", "--metrics-address", "off", "--ras-address", "off"]


def save_account(cluster, name, token):
    """Returns a folder for WHICHRANK_SERVICE_ACCOUNT."""
    folder = cluster.state / f"account-{name}"
    folder.mkdir(exist_ok=True)
    shutil.copy(cluster.state / "pki/ca.crt", folder)
    (folder / "token").write_text(token)
    return folder


class Operator:
    """It has the chart's settings and rights."""

    def __init__(self, cluster):
        self.cluster, self.chart, self.daemon = cluster, Chart(cluster), None
        self.api_host = self.ip = "127.0.0.1"
        self.port = 8443

    def use_ipv6(self):
        self.api_host, self.ip = "::1", "fd00:200::1"
        # getaddrinfo gives no IPv6 address to a machine that has only ::1.
        self.cluster.on_control("ip", "address", "add", f"{self.ip}/128", "dev", "lo")

    @property
    def address(self):
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"

    def install(self, values=None):
        self.chart.apply(values or {})
        self.chart.patch("Deployment", "whichrank", {"spec": {"replicas": 0}})
        self.chart.patch("Service", "whichrank", {"spec": {
            "type": "ExternalName", "externalName": "localhost", "clusterIP": None, "clusterIPs": None}})
        template = self.chart.get("Deployment", "whichrank")["spec"]["template"]
        self.settings = json.loads(template["metadata"]["annotations"]["whichrank.dev/settings"])
        self.variables = {
            "KUBERNETES_SERVICE_HOST": self.api_host, "KUBERNETES_SERVICE_PORT": 6443, "WHICHRANK_POD_IP": self.ip,
            "WHICHRANK_SERVICE_ACCOUNT": save_account(self.cluster, "operator", self.chart.token("whichrank"))}
        return self

    def settings_file(self, changes):
        file = self.cluster.state / "settings.json"
        file.write_text(json.dumps(merged(self.settings, changes)))
        return file

    def lead(self, **changes):
        """Starts a new leader, in place of any earlier one."""
        self.stop()
        self.daemon = self.cluster.start_on_control(
            "operator", BIN / "whichrank-operator", "--settings", self.settings_file(changes),
            f"--address=:{self.port}", **self.variables)
        wait_equal(lambda: self.metric("leader"), 1)
        return self

    def wait_for_webhook(self):
        trial = gpu_pod("trial", labels={"whichrank.dev/inject": "enabled"})
        wait_for(lambda: self.cluster.client.create(trial, dry_run=True).injected)
        return self

    def stop(self):
        if self.daemon:
            daemon, self.daemon = self.daemon, None
            if daemon.stop() != 0:
                raise CommandError(f"the operator ended badly:\n{daemon.output()}")

    def clean_up(self):
        """As the Job does that `helm uninstall` runs."""
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        self.cluster.on_control("env", *settings, BIN / "whichrank-operator", "--clean-up", "whichrank")

    def metric(self, name):
        """The sum over its labels."""
        text = self.cluster.on_control("curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:8080/metrics")
        return sum(samples(text, name).values()) if f"whichrank_{name}" in text else None

    def post(self, route, body, token, *flags):
        return self.cluster.post(f"https://{self.address}/v1/{route}", body, token, *flags)

    def start_failed_sidecar(self, namespace, pod, claims_to_be=None):
        """Makes an injected pod seem to run, and starts its sidecar on the log of a timeout."""
        namespace.patch("Pod", pod.name, {"status": {"phase": "Running"}}, "status")
        return self.start_sidecar(namespace, pod, "--log", TIMEOUT_LOG, claims_to_be=claims_to_be)

    def start_sidecar(self, namespace, pod, *flags, claims_to_be=None):
        token = self.cluster.state / f"{pod.uid}.token"
        token.write_text(namespace.token_for_operator(pod.name))
        named = (claims_to_be or pod)["metadata"]
        return self.cluster.start_on_control(
            "sidecar", *SIDECAR, "--injected", *flags, WHICHRANK_TOKEN_FILE=token,
            WHICHRANK_POD_NAMESPACE=named["namespace"], WHICHRANK_POD_NAME=named["name"],
            WHICHRANK_OPERATOR=f"whichrank.whichrank.svc@{self.address}",
            WHICHRANK_CA=pod["metadata"]["annotations"]["whichrank.dev/ca"])

    def add_nodes(self, count):
        return [PaperNode(self, f"node-{number + 1}") for number in range(count)]

    def kept_out(self):
        """The effect of our taint, by node."""
        return {node.name: taint["effect"] for node in self.chart.list("Node")
                for taint in node["spec"].get("taints", []) if taint["key"] == FAULT_TAINT}

    def trouble(self):
        return self.daemon.output()[-4000:] if self.daemon else ""


class PaperNode(Node):
    """A Ready node with 8 GPUs and no kubelet. The test reports for its agent."""

    def __init__(self, operator, name):
        super().__init__(operator.cluster, name)
        self.operator = operator
        operator.chart.add("Node", name, {"kubernetes.io/os": "linux"}, status={
            "capacity": {"cpu": 8, "memory": "8Gi", "pods": 99, "nvidia.com/gpu": 8},
            "conditions": [{"type": "Ready", "status": "True"}]})

    def report(self, status, cards=1):
        """The result of rdma-ports. Tests of links go to the operator itself, which refuses them."""
        chart = self.operator.chart
        agent = wait_for(lambda: chart.agent_on(self.name))
        report = {"fabric": f"https://{self.operator.address}/{self.name}",
                  "findings": [{"id": "rdma-ports", "status": status, "summary": f"Its ports gave {status}."}],
                  "hardware": {"gpus": 8, "rdma_cards": cards, "active_ports": cards if status == "pass" else 0}}
        wait_equal(lambda: self.operator.post("node", report, chart.token_for_operator(agent.name))[0], 200)

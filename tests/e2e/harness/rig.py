"""tests/rigs/cluster, and what the tests do to its nodes."""
import contextlib
import functools
import json
import os
import pathlib

from . import BIN, ROOT, images
from .commands import Daemon, run
from .kube import Api, Client
from .waiting import wait_equal, wait_match

RIG = ROOT / "tests/rigs/cluster"
TOOLS = pathlib.Path(os.environ.get("CLUSTER_TOOLS", "/var/cache/whichrank-cluster"))
STATE = pathlib.Path(os.environ.get("CLUSTER_STATE", "/var/tmp/whichrank-e2e"))
GPUS = 16  # make-believe; enough that tests which run side by side never wait for one
FAULT_TAINT = "whichrank.dev/node-fault"


def why_unusable():
    if os.geteuid() != 0:
        return "the test cluster needs root"
    if not (TOOLS / "installed").exists():
        return "the test cluster is not installed; scripts/install-dependencies rigs needs micromamba"


class Cluster:
    def __init__(self, state=STATE):
        self.state = state
        self.env = os.environ | {"CLUSTER_STATE": str(state), "KUBECONFIG": f"{state}/kubeconfig",
                                 "KUBECACHEDIR": f"{state}/cache", "PATH": f"{BIN}:{TOOLS}/bin:{os.environ['PATH']}"}

    @functools.cached_property
    def api(self):
        return Api(self.state / "kubeconfig")

    @functools.cached_property
    def client(self):
        return Client(self.api, "default")

    def run(self, *words, **options):
        return run(*words, **{"env": self.env, **options})

    def rig(self, *words, **options):
        return self.run(RIG, *words, timeout=900, **options)

    def kubectl(self, *words, **options):
        return self.run("kubectl", *words, **options)

    def on_control(self, *words, **options):
        return self.rig("exec", "control", *words, **options)

    def start_on_control(self, name, *words, **variables):
        """A program beside the API server."""
        settings = [f"{variable}={value}" for variable, value in variables.items()]
        return Daemon(["env", f"CLUSTER_STATE={self.state}", RIG, "exec", "control", "env", *settings, *words],
                      self.state / f"log/whichrank-{name}.log")

    def post(self, url, body, token, *flags):
        """From beside the API server. Returns the last status and all that was answered."""
        said = self.on_control("curl", "--silent", "--show-error", "--insecure", "--noproxy", "*", "--max-time", 60,
                               "--write-out", " %{http_code}", "--header", f"Authorization: Bearer {token}", "--header",
                               "Expect:", "--data-binary", body if isinstance(body, str) else json.dumps(body),
                               *flags, url)
        text, _, status = said.rpartition(" ")
        return int(status), text

    def is_up(self):
        return (self.state / "images-loaded").exists()

    def up_with_nodes(self):
        self.rig("up", 2, env=self.env | {"CLUSTER_SPARES": "1"})
        images.build(self)
        self.load_images()
        for node in self.nodes():
            node.equip()
        (self.state / "images-loaded").touch()

    def load_images(self, *node):
        for archive in sorted(self.state.glob("images/*.tar"), reverse=True):  # ours first, for the agent
            self.rig("load", archive, *node)

    def down(self):
        self.rig("down")

    def node(self, name):
        return Node(self, name)

    def nodes(self):
        return [Node(self, name) for name in sorted(self.client.names("Node"))]

    def have_third_node(self, is_wanted):
        node = self.node("node-3")
        is_there = node.name in self.client.names("Node")
        if is_wanted and not is_there:
            node.boot()
            self.load_images(node.name)
        elif is_there and not is_wanted:
            node.power_off()
            self.client.delete("Node", node.name)

    @contextlib.contextmanager
    def api_server_stopped(self):
        self.rig("api-server", "stop")
        try:
            yield
        finally:
            self.rig("api-server", "start")

    @contextlib.contextmanager
    def node_grace(self, seconds):
        self.rig("node-grace", seconds)
        try:
            yield
        finally:
            self.rig("node-grace")


class Node:
    """Each change is a `with` block, whose end undoes it even if the test has failed."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name

    def get(self):
        return self.cluster.client.get("Node", self.name)

    def patch(self, patch, *subresource):
        self.cluster.client.patch("Node", self.name, patch, *subresource)

    def taints(self):
        return [taint["key"] for taint in self.get()["spec"].get("taints", [])]

    def state(self):
        return json.loads(self.get().annotation("record") or "{}").get("state")

    def fault(self):
        return self.get().condition("whichrank.dev/NodeFault")

    def events(self):
        events = self.cluster.client.list("Event", fields=f"source=whichrank,involvedObject.name={self.name}")
        return {event.uid: event["reason"] for event in events}

    def watch_events(self):
        """Returns a function that gives the reasons of our Events since this call."""
        earlier = self.events()
        return lambda: [reason for uid, reason in self.events().items() if uid not in earlier]

    def sh(self, script):
        return self.cluster.rig("exec", self.name, "sh", "-ec", script)

    def advertise_gpus(self):
        gpus = {"nvidia.com/gpu": str(GPUS)}
        self.patch({"status": {"capacity": gpus, "allocatable": gpus}}, "status")

    def add_rdma_device(self):
        self.sh("[ -e /sys/class/infiniband/rxe0 ] || rdma link add rxe0 type rxe netdev eth1")
        self.set_port("up")

    def equip(self):
        self.advertise_gpus()
        self.add_rdma_device()

    def power_off(self):
        self.cluster.rig("power-off", self.name)

    def boot(self, with_rdma=True):
        self.cluster.rig("start", self.name)
        self.advertise_gpus()
        if with_rdma:
            self.add_rdma_device()

    @contextlib.contextmanager
    def powered_off(self, returns_with_rdma=True):
        self.power_off()
        try:
            yield
        finally:
            self.boot(returns_with_rdma)

    def set_port(self, direction):
        self.sh(f"ip link set eth1 {direction}")
        wait_match(lambda: self.sh("cat /sys/class/infiniband/rxe0/ports/1/state"),
                   "ACTIVE" if direction == "up" else "DOWN")

    @contextlib.contextmanager
    def port_down(self):
        try:
            self.set_port("down")
            yield
        finally:
            self.add_rdma_device()

    @contextlib.contextmanager
    def without_rdma_device(self):
        self.sh("rdma link delete rxe0")
        try:
            yield
        finally:
            self.add_rdma_device()

    @contextlib.contextmanager
    def changed(self, change, undo):
        self.sh(change)
        try:
            yield
        finally:
            self.sh(undo)

    def dropping(self, match):
        """Drops the packets that reach it and fit this match of iptables."""
        rule = f"PREROUTING {match} -j DROP"
        return self.changed(f"iptables -t raw -A {rule}", f"iptables -t raw -D {rule}")

    def dropping_roce(self, match=""):
        return self.dropping(f"-p udp --dport 4791 {match}")

    def kill_container(self, status, spare_first_process=False):
        """`status` is the container's, from its pod."""
        container = status["containerID"].split("//")[1]
        spare = 'grep -q "^NSpid:.*[[:space:]]1$" /proc/$pid/status ||' if spare_first_process else ""
        self.sh(f"pids=$(cat $(find /sys/fs/cgroup -type d -name '*{container}*')/cgroup.procs); [ \"$pids\" ]\n"
                f"for pid in $pids; do {spare} kill -KILL $pid || true; done")

    def wait_until_untainted(self):
        wait_equal(self.taints, [])

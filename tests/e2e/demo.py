"""The scenes of scripts/demo-cluster, which takes the cluster down afterwards."""
import re

from harness.chart import Chart
from harness.namespace import RESTRICTED, Namespace
from harness.rig import Cluster
from harness.waiting import wait_for
from harness.workloads import Job


def heading(text):
    print(f"\n== {text}\n")


def describe_briefly(ns, pod):
    described = ns.describe("pod", pod.name)
    parts = re.search(r"^(Name:.*?\n).*?^(Annotations:.*?^Status:.*?\n).*^(Events:.*)", described, re.M | re.DOTALL)
    print(*(line for line in "".join(parts.groups()).splitlines() if " Normal " not in line), sep="\n")


heading("Starting two nodes")
cluster = Cluster()
cluster.down()
cluster.up_with_nodes()

heading("The administrator installs the chart, and labels a namespace")
# The nodes are slow, and their GPUs are make-believe.
Chart(cluster).ensure({"preflight": {"networkSeconds": 20, "checks": {"gpu-allocation": {"action": "skip"}}}})
print(Chart(cluster).helm("get", "notes", "whichrank"))
research = Namespace(cluster, "research", RESTRICTED)

heading("A job lands on a node whose RDMA port is down")
with cluster.node("node-2").port_down():
    research.start(Job("unlucky", 1, "true").keep_failed_pods().on_node("node-2").needs_rdma())
    describe_briefly(research, *research.wait_pods(1, lambda pod: pod.label("reason")))

heading("One rank of four stalls, in a replay of a real job")
research.start(Job("llm", 4, "train; await; go_wrong; dump; hang", "stall").keep_failed_pods())
pods = research.wait_running(4, "llm")
research.release(pods)
research.wait_pods(4, lambda pod: pod.label("reason"), "llm")
wait_for(lambda: research.events(pods[0].name))
describe_briefly(research, pods[0])
print("$ kubectl --namespace research get diagnoses")
print(research.kubectl("get", "diagnoses"))

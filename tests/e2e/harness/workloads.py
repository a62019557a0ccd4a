"""Pods and Jobs, as dictionaries."""
import yaml

from . import E2E, ROOT
from .images import BUSYBOX

HOSTNAME = "kubernetes.io/hostname"
EXAMPLE_JOB = ROOT / "manifests/examples/job.yaml"  # knows nothing of whichrank
STANDALONE_JOB = ROOT / "manifests/standalone/job.yaml"


def load(path):
    return list(yaml.safe_load_all(path.read_text()))


def manifest(name):
    """The objects of a file in tests/e2e/manifests."""
    return load(E2E / f"manifests/{name}.yaml")


def bare_pod(name, labels=None, **spec):
    container = {"name": "trainer", "image": BUSYBOX, "command": ["sleep", "9999"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels or {}},
            "spec": {"containers": [container], **spec}}


def gpu_pod(name, labels=None, **spec):
    pod = bare_pod(name, labels, **spec)
    pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    return pod


class Job(dict):
    """A manifest's Job, whose trainer is a shell command. That may use stand_ins/replay, and the recording."""

    def __init__(self, name, pods, command, recording=None, source=EXAMPLE_JOB):
        super().__init__(load(source)[0], metadata={"name": name})
        self.recording = recording
        self.spec = self["spec"]
        self.pod = self.spec["template"]["spec"]
        self.trainer = self.pod["containers"][0]
        self.spec.update(completions=pods, parallelism=pods)
        self.trainer.update(image=BUSYBOX, command=["sh", "-c", f'trap "exit 143" TERM; . /replay/replay; {command}'])
        self.mount("/replay", configMap={"name": "replay"})
        if recording:
            self.mount("/recording", configMap={"name": recording})

    def mount(self, path, **volume):
        name = path.strip("/").replace("/", "-")
        self.pod.setdefault("volumes", []).append({"name": name, **volume})
        self.trainer.setdefault("volumeMounts", []).append({"name": name, "mountPath": path})
        return self

    def annotate(self, name, value):
        metadata = self.spec["template"].setdefault("metadata", {})
        metadata.setdefault("annotations", {})[f"whichrank.dev/{name}"] = value
        return self

    def setting(self, name, value):
        """For the trainer, and for a preflight that the manifest has."""
        for container in self.trainer, *self.pod.get("initContainers", [])[:1]:
            container.setdefault("env", []).append({"name": name, "value": value})
        return self

    def needs_rdma(self):
        return self.setting("NCCL_IB_HCA", "rxe0")

    def on_node(self, name):
        self.pod["nodeSelector"] = {HOSTNAME: name}
        return self

    def prefers_node(self, name):
        preference = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
        self.pod["affinity"] = {"nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": preference}]}}
        return self

    def one_pod_per_node(self):
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"job-name": self["metadata"]["name"]}}}
        self.pod["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        return self

    def tolerates_taints(self):
        self.pod["tolerations"] = [{"operator": "Exists"}]
        return self

    def as_root(self):
        del self.pod["securityContext"], self.trainer["securityContext"]
        return self

    def retries(self, count):
        self.spec["backoffLimit"] = count
        return self

    def without_policy(self):
        self.spec.pop("podFailurePolicy", None)
        return self

    def keep_failed_pods(self):
        del self.without_policy().spec["backoffLimit"]
        self.spec["backoffLimitPerIndex"] = 0
        return self

    def restarts_in_place(self):
        self.pod["restartPolicy"] = "OnFailure"
        return self.without_policy().retries(9)


def standalone_job(name, pods, command, recording=None):
    job = Job(name, pods, command, recording, STANDALONE_JOB)
    # An emulated node needs more than 2 s for a TLS handshake when it is busy.
    job.pod["initContainers"][0]["env"].append({"name": "WHICHRANK_NETWORK_SECONDS", "value": "20"})
    return job

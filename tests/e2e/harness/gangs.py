"""Two-pod jobs of stand_ins/train.py, as teams write them. They print nothing, and have no emptyDir."""
import copy

from .images import TRAIN

GUARANTEED = {"cpu": "300m", "memory": "128Mi"}
KUEUE = "kueue.x-k8s.io"


def pod_spec(name, limits, **variables):
    settings = " ".join(f"{variable}={value}" for variable, value in {"SILENT": 1, **variables}.items())
    command = f"{settings} NNODES=2 MASTER_ADDR={name}-0.{name} exec python -S /workspace/train.py"
    return {"restartPolicy": "Never", "subdomain": name, "containers": [{
        "name": "trainer", "image": TRAIN, "command": ["sh", "-c", command],
        "resources": {"limits": {"nvidia.com/gpu": 1, **limits}}}]}


def service(name):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"gang": name}}}


def indexed_job(name, limits=None, labels=None, **variables):
    template = {"metadata": {"labels": {"gang": name, **(labels or {})}},
                "spec": pod_spec(name, limits or {}, RANK="$JOB_COMPLETION_INDEX", **variables)}
    return [service(name), {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {
        "completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimit": 0, "template": template}}]


def pod_group(name):
    """Plain pods, as Kueue groups them."""
    metadata = {"labels": {"gang": name, f"{KUEUE}/queue-name": "team", f"{KUEUE}/pod-group-name": name},
                "annotations": {f"{KUEUE}/pod-group-total-count": "2"}}
    return [service(name), *({"apiVersion": "v1", "kind": "Pod",
                              "metadata": {"name": f"{name}-{rank}", **copy.deepcopy(metadata)},
                              "spec": {"hostname": f"{name}-{rank}", **pod_spec(name, {}, RANK=rank)}}
                             for rank in range(2))]


def exact_quota():
    """For two pods that are GUARANTEED."""
    hard = {"requests.cpu": "600m", "requests.memory": "256Mi", "requests.nvidia.com/gpu": "2"}
    return [{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}}]

"""Does what LeaderWorkerSet's controller and webhook do to start one group. The StatefulSet controller is real."""
import copy
import hashlib

from .waiting import wait_for

PREFIX = "leaderworkerset.sigs.k8s.io/"


def stateful_set(lws, name, worker_index):
    """For one pod, because the real webhook gives each pod its index."""
    group = lws["spec"]["leaderWorkerTemplate"]
    lws_name = lws["metadata"]["name"]
    template = copy.deepcopy(group["workerTemplate"])
    metadata = template.setdefault("metadata", {})
    ours = {"name": lws_name, "group-index": "0", "worker-index": str(worker_index),
            "group-key": hashlib.sha1(f"{lws_name}-0".encode()).hexdigest(), "template-revision-hash": "6d9f8c7b5"}
    metadata["labels"] = {PREFIX + key: value for key, value in ours.items()}
    metadata.setdefault("annotations", {})[PREFIX + "size"] = str(group["size"])
    variables = {"LWS_LEADER_ADDRESS": f"{lws_name}-0.{lws_name}", "LWS_GROUP_SIZE": group["size"],
                 "LWS_WORKER_INDEX": worker_index}
    for container in template["spec"]["containers"]:
        container["env"] = [{"name": key, "value": str(value)} for key, value in variables.items()]
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name},
            "spec": {"serviceName": lws_name, "podManagementPolicy": "Parallel", "ordinals": {"start": worker_index},
                     "selector": {"matchLabels": metadata["labels"]}, "template": template}}


def start_group(ns, lws):
    """Returns the names of the leader and of its one worker."""
    assert lws["spec"]["leaderWorkerTemplate"]["size"] == 2
    name = lws["metadata"]["name"]
    ns.add("Service", name,
           spec={"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {PREFIX + "name": name}})
    ns.create(stateful_set(lws, name, 0))
    leader = wait_for(lambda: ns.pod(f"{name}-0"))
    workers = stateful_set(lws, leader.name, 1)
    workers["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": leader.name, "uid": leader.uid, "controller": True}]
    ns.create(workers)
    return leader.name, f"{leader.name}-1"

"""Generated pods, with and without injection, before a real API server. The variable SEED chooses them."""
import collections
import copy
import json
import os
import random
import re
from fractions import Fraction

import pytest

from harness.kube import ApiError, Client
from harness.waiting import wait_for

SEED = int(os.environ.get("SEED", 1))
NAMESPACES, PODS_EACH = 45, 14
GPU, NIC = "nvidia.com/gpu", "rdma/ib"
UNITS = {"": 1, "m": Fraction(1, 1000), "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}

# The pods' sizes are among the limits' own, so that many fit exactly.
LIMIT_RANGES = [
    None,
    {"type": "Container", "max": {GPU: "8"}},
    {"type": "Container", "default": {"cpu": "4", "memory": "16Gi"}},
    {"type": "Container", "defaultRequest": {"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi"}},
    {"type": "Container", "min": {"cpu": "500m", "memory": "256Mi"}, "max": {"cpu": "8", "memory": "64Gi"}},
    {"type": "Container", "default": {"cpu": "1", "memory": "1Gi"},
     "maxLimitRequestRatio": {"cpu": "2", "memory": "2"}},
    {"type": "Container", "min": {GPU: "1"}, "default": {GPU: "1"}},
    {"type": "Container", "min": {"ephemeral-storage": "1Mi"}, "max": {"ephemeral-storage": "1Gi", NIC: "1"}},
    {"type": "Pod", "max": {"cpu": "8", "memory": "64Gi"}},
    {"type": "Pod", "min": {"cpu": "1"}, "maxLimitRequestRatio": {"memory": "1"}},
]
QUOTAS = [
    None,
    {"hard": {f"requests.{GPU}": "2"}},
    {"hard": {"requests.cpu": "8", "requests.memory": "64Gi", "requests.ephemeral-storage": "1Gi"}},
    {"hard": {"limits.cpu": "8", "limits.memory": "16Gi", f"requests.{GPU}": "8"}},
    {"hard": {"cpu": "100", "memory": "1000Gi", f"requests.{GPU}": "2"}},
    {"hard": {"cpu": "4"}, "scopeSelector": {"matchExpressions": [
        {"scopeName": "PriorityClass", "operator": "DoesNotExist"}]}},
    {"hard": {"pods": "0"}, "scopes": ["BestEffort"]},
]
LEVELS = ["privileged", "baseline", "restricted"]

ALL = "(object.spec.containers + object.spec.?initContainers.orValue([]))"
LONG_RUNNING = "(object.spec.containers + object.spec.?initContainers.orValue([]).filter(c, has(c.restartPolicy)))"


def amount(side, resource):
    return f"quantity(string(c.resources.?{side}['{resource}'].orValue('0'))).asApproximateFloat()"


# The common kinds of admission policy, each as a CEL expression.
POLICIES = {
    "requests": f"{ALL}.all(c, {amount('requests', 'cpu')} > 0.0 && {amount('requests', 'memory')} > 0.0)",
    "memory-limit": f"{ALL}.all(c, {amount('limits', 'memory')} > 0.0)",
    "both-limits": f"{ALL}.all(c, {amount('limits', 'cpu')} > 0.0 && {amount('limits', 'memory')} > 0.0)",
    "equal-memory": f"{ALL}.all(c, {amount('requests', 'memory')} == {amount('limits', 'memory')})",
    "cpu-ratio": f"{ALL}.all(c, {amount('limits', 'cpu')} <= 8.0 * {amount('requests', 'cpu')})",
    "storage-limit": f"{ALL}.all(c, {amount('limits', 'ephemeral-storage')} > 0.0)",
    "most-gpus": f"{ALL}.all(c, {amount('limits', GPU)} <= 1.0)",
    "pull-always": f"{ALL}.all(c, c.imagePullPolicy == 'Always')",
    "probes": f"{LONG_RUNNING}.all(c, has(c.livenessProbe) && has(c.readinessProbe))",
    "not-privileged": f"{ALL}.all(c, c.?securityContext.privileged.orValue(true) == false)",
    "drop-net-raw": f"{ALL}.all(c, 'NET_RAW' in c.?securityContext.capabilities.drop.orValue([]))",
    "apparmor": f"{ALL}.all(c, c.?securityContext.appArmorProfile.type.orValue('') == 'RuntimeDefault')",
    "not-root": f"{ALL}.all(c, c.?securityContext.runAsUser.orValue(1) != 0)",
    "volume-sizes": "object.spec.?volumes.orValue([]).all(v, !has(v.emptyDir) || has(v.emptyDir.sizeLimit))",
    "fallback-to-logs": f"{ALL}.all(c, c.terminationMessagePolicy == 'FallbackToLogsOnError')",
    "gpu-sum": f"{ALL}.map(c, {amount('limits', GPU)}).sum() <= 2.0",
    "least-cpu": f"{ALL}.all(c, {amount('requests', 'cpu')} >= 0.25)",
    "least-memory": f"{ALL}.all(c, {amount('requests', 'memory')} >= 268435456.0)",
    "volumes-in-memory":
        "object.spec.?volumes.orValue([]).all(v, !has(v.emptyDir) || v.emptyDir.?medium.orValue('') == 'Memory')",
    "no-gpu-in-init": f"object.spec.?initContainers.orValue([]).all(c, {amount('limits', GPU)} == 0.0)",
    "one-registry": f"{ALL}.all(c, c.image == 'job')",
}
# What these cost a pod, as its label whichrank.dev/left-out says. Under the others pods are injected whole.
COSTS = {"gpu-sum": "devices", "least-cpu": "sidecar", "least-memory": "sidecar", "volumes-in-memory": "volumes",
         "no-gpu-in-init": "devices", "one-registry": "both"}
POLICED_PODS_EACH = 24


@pytest.fixture
def api(webhook):
    return webhook.cluster.api


def make_namespaces(api, shapes):
    for name, (level, limit_range, quota) in shapes.items():
        ns = Client(api, name)
        ns.add("Namespace", name, {"whichrank.dev/inject": "enabled", "pod-security.kubernetes.io/enforce": level})
        if limit_range:
            ns.add("LimitRange", "limits", spec={"limits": [limit_range]})
        if quota:
            ns.add("ResourceQuota", "quota", spec=quota)
    for name, (_, _, quota) in shapes.items():
        ns = Client(api, name)
        wait_for(lambda: ns.get("ServiceAccount", "default"))
        if quota:
            wait_for(lambda: ns.get("ResourceQuota", "quota")["status"]["used"])


def some_resources(dice, style):
    size = {"cpu": dice.choice(["500m", "1", "4", "8"]), "memory": dice.choice(["1Gi", "16Gi", "64Gi"])}
    return copy.deepcopy({
        "none": {},
        "guaranteed": {"limits": size},
        "requests": {"requests": size},
        "memory-limit": {"requests": size, "limits": {"memory": size["memory"]}},
        "burstable": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": size},
    }[style])


def some_pod(dice, level):
    style = dice.choice(["none", "none", "guaranteed", "guaranteed", "requests", "memory-limit", "burstable"])
    if dice.random() < 0.1:
        level = dice.choice(LEVELS)
    seccomp = {"seccompProfile": {"type": "RuntimeDefault"}}
    for_pod, for_each = {}, {}
    if level == "restricted":
        for_each = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        for part in (seccomp, {"runAsNonRoot": True}, dice.choice([{}, {"runAsUser": 1000}])):
            dice.choice([for_pod, for_each]).update(part)
    elif level == "baseline":
        dice.choice([for_pod, for_each]).update(dice.choice([{}, seccomp, {"runAsUser": 0}]))
    else:
        for_each = dice.choice([{}, {"privileged": True}, {"capabilities": {"add": ["IPC_LOCK"]}}])

    def container(name, devices=None, **rest):
        resources = some_resources(dice, style)
        resources.setdefault("limits", {}).update(devices or {})
        return {"name": name, "image": "job", "securityContext": for_each, "resources": resources, **rest}

    trainer = container("trainer", {GPU: dice.choice(["1", "1", "2", "8"])})
    spec = {"securityContext": for_pod, "containers": [trainer], "initContainers": []}
    limits = trainer["resources"]["limits"]
    if dice.random() < 0.2:
        limits[NIC] = "1"
    if dice.random() < 0.1:
        limits["nvidia.com/gpumem"] = "3000"
    if dice.random() < 0.1 and style != "none":
        limits["hugepages-2Mi"] = "64Mi"
    if dice.random() < 0.2:
        spec["containers"].insert(dice.randrange(2), container("helper", dice.choice([{}, {GPU: "1"}])))
    if dice.random() < 0.2:
        spec["initContainers"].append(container("first", **dice.choice([{}, {"restartPolicy": "Always"}])))
    if dice.random() < 0.15:
        spec["resources"] = {dice.choice(["limits", "requests"]): {"cpu": "8", "memory": "64Gi"}}
    if dice.random() < 0.5:
        spec["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
        trainer["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
    if level == "privileged" and dice.random() < 0.3:
        spec[dice.choice(["hostNetwork", "hostIPC"])] = True
    return spec


def number(quantity):
    digits, unit = re.fullmatch(r"([\d.]+)(\D*)", quantity).groups()
    return Fraction(digits) * UNITS[unit]


def requests_of(spec):
    """What the scheduler reserves."""
    def own(container):
        return collections.Counter({name: number(q) for name, q in container["resources"].get("requests", {}).items()})

    running, peak = collections.Counter(), collections.Counter()
    for container in spec.get("initContainers", []):
        peak |= running + own(container)
        if container.get("restartPolicy") == "Always":
            running += own(container)
    return peak | sum(map(own, spec["containers"]), running)


def fate(pod, limit_range, is_policed=False):
    if pod["kind"] == "Status":
        return {"admitted": False}
    spec, qos = pod["spec"], pod["status"]["qosClass"]
    # These are the cases in which no container may go without a request.
    may_grow = is_policed or qos == "Guaranteed" or {"min", "maxLimitRequestRatio"} & set(limit_range or {})
    return {
        "admitted": True,
        "QoS class": qos,
        "requests": {name: str(amount) for name, amount in requests_of(spec).items() if "/" in name or not may_grow},
        "the job's own resources": [spec.get("resources"), [each["resources"] for each in spec["containers"]]],
        "stops a drain": any("emptyDir" in volume for volume in spec.get("volumes", [])),
    }


def submit(api, namespace, spec, inject, dry_run=True):
    """The pod as it was admitted, or the Status that refused it."""
    metadata = {"generateName": "pod-", "labels": {"whichrank.dev/inject": inject}}
    try:
        return Client(api, namespace).create({"kind": "Pod", "metadata": metadata, "spec": spec}, dry_run)
    except ApiError as error:
        if error.code not in (403, 422):
            raise
        return json.loads(error.body)


def outcome_of(pod):
    if pod["kind"] == "Status":
        return "refused"
    ours = [c["name"] for c in pod["spec"].get("initContainers", []) if c["name"].startswith("whichrank-")]
    metadata = pod["metadata"]
    if len(ours) < 2:
        assert "whichrank.dev/left-out" in metadata["labels"], f"not injected, and silent about it: {pod}"
        assert "because" in metadata["annotations"]["whichrank.dev/note"], pod
    return f"{pod['status']['qosClass']} with {len(ours)} injected"


def test_pods_fare_alike_under_quotas_and_limit_ranges(api):
    dice = random.Random(SEED)
    shapes = {f"generated-{i}": (LEVELS[i % 3], LIMIT_RANGES[i % 10], QUOTAS[i % 7]) for i in range(NAMESPACES)}
    make_namespaces(api, shapes)
    seen, differences = collections.Counter(), 0
    for namespace, (level, limit_range, quota) in shapes.items():
        for _ in range(PODS_EACH):
            spec = some_pod(dice, level)
            plain, injected = (submit(api, namespace, spec, inject) for inject in ("disabled", "enabled"))
            fates = [fate(pod, limit_range) for pod in (plain, injected)]
            if fates[0] == fates[1]:
                seen[outcome_of(injected)] += 1
                continue
            differences += 1
            print(json.dumps({"level": level, "LimitRange": limit_range, "quota": quota, "pod": spec,
                              "without": fates[0], "with": fates[1],
                              "said": [pod.get("message") for pod in (plain, injected)]}))
    print(f"{NAMESPACES * PODS_EACH} pods, {differences} judged differently:", dict(sorted(seen.items())))
    assert differences == 0, f"with SEED={SEED}"
    # A webhook that injected nothing would change nothing either.
    for outcome in ("refused", "Guaranteed with 1 injected", "Guaranteed with 2 injected", "Burstable with 2 injected",
                    "BestEffort with 2 injected"):
        assert seen[outcome] >= 5, f"too few pods were {outcome}"


def with_habits(dice, spec):
    """Adds, each to all containers or to none, what the users of a cluster with policies write."""
    probe = {"exec": {"command": ["true"]}}
    always, probes, storage, not_privileged, net_raw, apparmor, sizes, logs = (dice.random() < 0.7 for _ in range(8))
    for container in spec["containers"] + spec["initContainers"]:
        context = container["securityContext"] = copy.deepcopy(container["securityContext"])
        container["imagePullPolicy"] = "Always" if always else "IfNotPresent"
        if probes and (container["name"] != "first" or "restartPolicy" in container):
            container.update(livenessProbe=probe, readinessProbe=probe)
        if logs:
            container["terminationMessagePolicy"] = "FallbackToLogsOnError"
        if storage:
            container["resources"]["limits"]["ephemeral-storage"] = "100Mi"
        if not_privileged:
            context.setdefault("privileged", False)
        if net_raw:
            context.setdefault("capabilities", {}).setdefault("drop", []).append("NET_RAW")
        if apparmor:
            context["appArmorProfile"] = {"type": "RuntimeDefault"}
    for volume in spec.get("volumes", []) if sizes else []:
        volume["emptyDir"]["sizeLimit"] = "8Gi"
    return spec


def enforce(api, name, expression, namespaces):
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    selector = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]}
    Client(api, None).add("ValidatingAdmissionPolicy", name, spec={
        "matchConstraints": {"resourceRules": [pods]},
        "validations": [{"expression": expression, "message": f"breaks {name}"}]})
    Client(api, None).add("ValidatingAdmissionPolicyBinding", name, spec={
        "policyName": name, "validationActions": ["Deny"], "matchResources": {"namespaceSelector": selector}})


def test_pods_fare_alike_under_admission_policies(api):
    """Each policy has a namespace to itself, and one that it shares with another policy, a LimitRange and a quota."""
    dice = random.Random(SEED)
    policies_in, shapes = {}, {}
    for name in POLICIES:
        policies_in[f"only-{name}"], shapes[f"only-{name}"] = {name}, ("privileged", None, None)
        policies_in[f"also-{name}"] = {name, dice.choice(list(POLICIES))}
        shapes[f"also-{name}"] = (dice.choice(LEVELS), dice.choice(LIMIT_RANGES), dice.choice(QUOTAS))
    make_namespaces(api, shapes | {"last-policy": ("privileged", None, None)})
    for name, expression in POLICIES.items():
        enforce(api, name, expression, [namespace for namespace, names in policies_in.items() if name in names])
    # The API server takes policies up in order.
    enforce(api, "last-policy", "false", ["last-policy"])
    wait_for(lambda: submit(api, "last-policy", {"containers": [{"name": "a", "image": "a"}]}, "disabled"),
             lambda answer: answer["kind"] == "Status")

    whole, costs, refusals, differences = collections.Counter(), collections.Counter(), collections.Counter(), 0
    for namespace, (level, limit_range, quota) in shapes.items():
        for _ in range(POLICED_PODS_EACH):
            spec = with_habits(dice, some_pod(dice, level))
            plain, injected = (submit(api, namespace, spec, inject) for inject in ("disabled", "enabled"))
            fates = [fate(pod, limit_range, is_policed=True) for pod in (plain, injected)]
            if fates[0] != fates[1]:
                differences += 1
                print(json.dumps({"policies": sorted(policies_in[namespace]), "LimitRange": limit_range, "quota": quota,
                                  "pod": spec, "without": fates[0], "with": fates[1],
                                  "said": [pod.get("message") for pod in (plain, injected)]}))
                continue
            refusals.update(re.findall(r"breaks ([\w-]+)", plain.get("message", "")))
            if outcome_of(injected) == "refused":
                continue
            left_out = injected["metadata"]["labels"].get("whichrank.dev/left-out")
            note = injected["metadata"]["annotations"].get("whichrank.dev/note", "")
            whole.update([] if left_out else policies_in[namespace])
            costs.update((name, left_out) for name in re.findall(r"breaks\s+([\w-]+)", note))
    print(f"{len(shapes) * POLICED_PODS_EACH} pods under {len(POLICIES)} policies, {differences} judged differently;",
          f"injected whole: {dict(whole)}; in part: {dict(costs)}; refused by a policy either way: {dict(refusals)}")
    assert differences == 0, f"with SEED={SEED}"
    for name in POLICIES:
        if name in COSTS:
            assert costs[name, COSTS[name]] >= 1, f"no pod did without {COSTS[name]} under {name}, and quoted it"
        else:
            assert whole[name] >= 3, f"too few pods were injected whole under {name}"
    # No generated pod breaks volumes-in-memory, no-gpu-in-init or one-registry by itself.
    assert len(refusals) >= len(POLICIES) - 5, "too few policies refused anything"


def test_sidecars_never_take_the_room_of_a_jobs_pods(api):
    """A job of four Guaranteed pods fits its quota, whether or not that has room for their sidecars."""
    limits = {"cpu": "8", "memory": "8Gi", GPU: "1"}
    spec = {"containers": [{"name": "trainer", "image": "job", "resources": {"limits": limits}}]}
    sidecars_by_cpus = {"32": 0, "32400m": 2, "40": 4}
    make_namespaces(api, {f"filled-{cpus}": ("baseline", None, {"hard": {"cpu": cpus, f"requests.{GPU}": "4"}})
                          for cpus in sidecars_by_cpus})
    for cpus, most_sidecars in sidecars_by_cpus.items():
        outcomes = [outcome_of(submit(api, f"filled-{cpus}", spec, "enabled", dry_run=False)) for _ in range(5)]
        print(f"a quota of {cpus} CPUs:", outcomes)
        assert [outcome == "refused" for outcome in outcomes] == [False] * 4 + [True]
        assert outcomes.count("Guaranteed with 2 injected") <= most_sidecars
    assert outcomes.count("Guaranteed with 2 injected") == 4

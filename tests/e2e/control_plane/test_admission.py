"""The API server admits a pod with injection if it does without. Each manifest's first line says what is right."""
import pytest
import yaml

from harness import ROOT
from harness.kube import ApiError
from harness.waiting import assert_match, wait_equal, wait_for, wait_match
from harness.workloads import bare_pod, gpu_pod, manifest

BOTH = ["preflight", "sidecar"]
pytestmark = pytest.mark.usefixtures("webhook")


def admit(ns, name):
    """The manifest's pod, created after its other objects."""
    *others, pod = manifest(name)
    ns.create_all(others)
    return ns.create(pod)


def doctor(ns):
    return ns.whichrank("doctor", "--canary-seconds", 0, exits=1)  # no operator has a ready pod here


def refusal_of(ns, pod):
    try:
        ns.create(pod, dry_run=True)
    except ApiError as error:
        return error.body
    return "it was admitted"


def test_namespaces_and_pods_opt_in_and_out(ns, outsider):
    def injected(namespace, labels):
        return namespace.create(gpu_pod("probe", labels), dry_run=True).injected

    assert injected(ns, {}) == BOTH
    assert injected(ns, {"whichrank.dev/inject": "disabled"}) == []
    assert injected(outsider, {}) == []
    assert injected(outsider, {"whichrank.dev/inject": "enabled"}) == BOTH


def test_every_shape_of_pod_is_valid_once_injected(ns):
    shapes = list(ROOT.glob("tests/lib/jobs/shapes/*.yaml"))
    assert shapes
    for shape in shapes:
        pod = {"apiVersion": "v1", "kind": "Pod", **yaml.safe_load(shape.read_text())}
        assert ns.create(pod, dry_run=True).injected == BOTH, shape.name


def test_limit_ranges_are_met(new_namespace):
    pod = admit(new_namespace(), "limitrange-gpu-max")
    assert pod.injected == BOTH
    assert pod["spec"]["initContainers"][1]["resources"]["limits"]["nvidia.com/gpu"] == "0"
    assert admit(new_namespace(), "pod-level-resources").injected == BOTH

    ns = new_namespace()
    ns.create_all(manifest("limitrange-and-quota"))
    wait_equal(lambda: ns.create(gpu_pod("probe"), dry_run=True).injected, BOTH)


def test_a_pod_that_exactly_fits_its_quota_says_why_it_has_no_sidecar(ns):
    pod = admit(ns, "exact-quota")
    assert pod.injected == ["preflight"]
    assert_match(pod.annotation("note"), "sidecar was left out.*quota team.*agent watches the pod")
    assert_match(doctor(ns), "pass +left-out")


def test_admission_policies_are_met_or_found_by_doctor(ns):
    def demand(rule, message):
        validations = [{"expression": rule, "message": message}]
        ns.patch("ValidatingAdmissionPolicy", "require-requests", {"spec": {"validations": validations}})

    ns.patch("Namespace", ns.name, {"metadata": {"labels": {"policed": "true"}}})
    *policy, compliant = manifest("admission-policy")
    ns.create_all(policy)
    wait_match(lambda: refusal_of(ns, bare_pod("bare")), "must request memory")
    assert ns.create(compliant).injected == BOTH
    wait_match(lambda: doctor(ns), "pass +admission +8 of 9")

    # No pod's own containers show which registries a policy allows.
    demand("object.spec.?initContainers.orValue([]).all(c, !c.image.startsWith('localhost/'))", "not from there")
    wait_match(lambda: doctor(ns), "warn +admission [^\n]*not from there")

    demand("""(object.spec.containers + object.spec.?initContainers.orValue([])).map(c,
              int(c.resources.?limits['nvidia.com/gpu'].orValue('0'))).sum() <= 2""", "too many")
    wait_match(lambda: doctor(ns), "warn +admission [^\n]*2 GPUs[^\n]*too many")

    demand("'team' in object.metadata.labels", "no team")
    wait_match(lambda: refusal_of(ns, bare_pod("bare", {"app": "bare"})), "no team")
    assert_match(doctor(ns), "pass +injection .*pass +admission +9 of 9")

    # Doctor takes the value from the namespace's pods.
    ns.create(bare_pod("owned", {"team": "vision"}))
    demand("object.metadata.?labels.team.orValue('').startsWith('vis')", "another team")
    wait_match(lambda: refusal_of(ns, bare_pod("other", {"team": "other"})), "another team")
    assert_match(doctor(ns), "pass +injection .*pass +admission")


def test_the_operator_can_create_pods_only_as_a_dry_run(cluster, ns):
    as_operator = ["--as", "system:serviceaccount:whichrank:whichrank", "run", "mine", "--image", "none"]
    wait_for(lambda: ns.kubectl(*as_operator, "--dry-run=server"), lambda said: "created (server dry run" in said)
    for where in ns.name, "kube-system", "whichrank":
        assert "only as a dry run" in cluster.kubectl(*as_operator, "-n", where, exits=(1,), with_stderr=True)

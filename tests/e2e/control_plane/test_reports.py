"""What pods may tell the operator, and what the operator does when its own writes are refused."""
from harness.waiting import stays_equal, wait_equal, wait_for, wait_match
from harness.workloads import gpu_pod


def test_a_sidecar_reports_over_ipv6(operator, ns):
    operator.use_ipv6()
    operator.install().lead().wait_for_webhook()
    assert operator.chart.get("Lease", "whichrank")["spec"]["holderIdentity"] == "https://[fd00:200::1]:8443"
    with operator.start_failed_sidecar(ns, ns.create(gpu_pod("trainer"))):
        wait_match(lambda: ns.pod("trainer").annotation("diagnosis"), "^CollectiveTimeout")


def test_a_refused_diagnosis_is_written_once_it_is_allowed(webhook, ns):
    ns.start_manifest("diagnoses-refused-by-policy")
    trial = "{apiVersion: whichrank.dev/v1alpha1, kind: Diagnosis, metadata: {name: trial}}"
    wait_match(lambda: ns.kubectl("create", "--dry-run=server", "-f", "-", stdin=f"---\n{trial}", exits=(1,),
                                  with_stderr=True), "no Diagnoses here")

    with webhook.start_failed_sidecar(ns, ns.create(gpu_pod("trainer"))):
        wait_for(lambda: webhook.metric("api_writes_refused_total") or 0, lambda count: count >= 2)
        wait_equal(lambda: ns.pod("trainer").label("reason"), "CollectiveTimeout")
        assert ns.diagnoses() == []
        assert ns.pod("trainer").label("verdict") == "", "the label names an object that does not exist"

        ns.delete("ValidatingAdmissionPolicyBinding", "no-diagnoses")
        name, = wait_for(lambda: ns.names("Diagnosis"))
        wait_equal(lambda: ns.pod("trainer").label("verdict"), name)


def test_marks_that_someone_removes_come_back(webhook, ns):
    with webhook.start_failed_sidecar(ns, ns.create(gpu_pod("trainer"))):
        name = wait_for(lambda: ns.pod("trainer").label("verdict"))
        ns.kubectl("label", "pod", "trainer", "whichrank.dev/verdict-")
        ns.annotate("Pod", "trainer", "diagnosis", None)
        wait_equal(lambda: ns.pod("trainer").label("verdict"), name)
        wait_match(lambda: ns.pod("trainer").annotation("diagnosis"), "^CollectiveTimeout")


def test_a_forged_digest_lands_on_the_forger(webhook, new_namespace):
    alpha, beta = new_namespace(), new_namespace()
    victim, forger = (each.create(gpu_pod(name, {"whichrank.dev/job": "llm"}))
                      for each, name in [(alpha, "victim"), (beta, "forger")])
    alpha.patch("Pod", victim.name, {"status": {"phase": "Running"}}, "status")
    assert webhook.post("peers", {}, alpha.token_for_operator(victim.name))[0] == 200
    status, peers = webhook.post("peers", {}, beta.token_for_operator(forger.name))
    assert status == 200 and victim.name not in peers, "a label reached across namespaces"

    with webhook.start_failed_sidecar(beta, forger, claims_to_be=victim):
        wait_for(beta.diagnoses)
        stays_equal(lambda: (alpha.diagnoses(), alpha.pod(victim.name).marks), ([], []), 3)


def test_the_operator_refuses_strangers_and_floods(webhook, ns):
    ns.create(gpu_pod("tenant"))
    token = ns.token_for_operator("tenant")
    assert webhook.post("peers", {}, token)[0] == 200
    for route in "peers", "preflight", "digest", "node":
        assert webhook.post(route, {}, "")[0] == 401, route
    assert webhook.post("peers", {}, ns.token(pod="tenant"))[0] == 401, "the API server's own audience must not do"
    assert webhook.post("node", {}, token)[0] == 403, "a tenant spoke for a node"

    assert webhook.post("digest", "x", token, "--header", "Content-Length: 99999999")[0] == 413
    status, said = webhook.post("digest", "[" * 5000, token)
    assert status == 400 and "nested" in said
    assert " 429" in "{1} {0}".format(*webhook.post("peers?[1-80]", {}, token))


def test_a_tenants_word_marks_a_node_and_does_not_taint_it(operator, ns):
    def claim(status):
        report = {"schema": 1, "checks": [{"id": "gpu-ipc", "status": status, "summary": "forged"}]}
        assert operator.post("preflight", report, ns.token_for_operator("tenant"))[0] == 200

    operator.install({"nodes": {"taint": True}}).lead().wait_for_webhook()
    node, = operator.add_nodes(1)
    node.report("pass")
    ns.create(gpu_pod("tenant", nodeName=node.name))
    claim("fail")
    wait_equal(lambda: node.fault().get("reason"), "ReportedByPod")
    stays_equal(operator.kept_out, {}, 3)
    claim("pass")
    wait_equal(lambda: node.fault()["status"], "False")
    node.report("fail")
    wait_equal(operator.kept_out, {node.name: "NoSchedule"})


def test_a_tenant_reads_its_own_diagnoses_and_writes_none(operator, new_namespace):
    def can(namespace, verb):
        return namespace.kubectl("auth", "can-i", "--as", "tenant", verb, "diagnoses", exits=(0, 1)).strip()

    operator.install()
    own, other = new_namespace(), new_namespace()
    own.kubectl("create", "rolebinding", "tenant", "--clusterrole", "admin", "--user", "tenant")
    wait_equal(lambda: can(own, "list"), "yes")
    assert [can(own, "create"), can(own, "patch"), can(other, "list")] == ["no", "no", "no"]

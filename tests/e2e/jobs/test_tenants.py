"""One tenant cannot read another's output through the agent."""
from harness.namespace import RESTRICTED
from harness.waiting import wait_match
from harness.workloads import Job


def test_no_name_or_link_reaches_another_pods_output(cluster, chart, new_namespace):
    def ask(body, node="node-1"):
        return cluster.post(f"{chart.agent_url(node)}/v1/output", body, token)

    alpha, beta = new_namespace(RESTRICTED), new_namespace(RESTRICTED)
    for name, ns in ("alpha", alpha), ("beta", beta):
        job = Job("llm", 1, f"echo output-of-{name}; hang").on_node("node-1")
        job.spec["template"]["metadata"] = {"labels": {"whichrank.dev/job": "llm"}}
        ns.start(job)
    (victim,), (thief,) = alpha.wait_running(1), beta.wait_running(1)
    token = beta.token_for_operator(thief.name)
    folder = f"{alpha.name}_{victim.name}_{victim.uid}"
    node = cluster.node("node-1")
    wait_match(lambda: node.sh(f"cat /var/log/pods/{folder}/trainer/0.log"), "output-of-alpha")
    wait_match(lambda: ask({})[1], "output-of-beta")

    node.sh(f"cd /var/log/pods/{beta.name}_{thief.name}_{thief.uid}; ln -s ../{folder}/trainer linked\n"
            f"mkdir files; ln -s /var/log/pods/{folder}/trainer/0.log files/0.log")
    for request in ({"containers": [f"../{folder}/trainer"]}, {"cursor": {f"../{folder}/trainer": {}}},
                    {"pod": victim.name, "namespace": alpha.name}, {"containers": ["linked", "files"]}, {}):
        status, answer = ask(request)
        assert status not in (401, 403, 429), "the request must get as far as the files"
        assert "output-of-alpha" not in answer, request

    assert ask({}, "node-2")[0] == 403
    assert cluster.post(f"{chart.agent_url('node-1')}/v1/output", {}, "")[0] == 401

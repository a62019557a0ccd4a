"""Mistakes in the chart's values are refused, by Helm and by the operator."""
from harness import BIN
from harness.chart import values_in
from harness.waiting import assert_match


def test_the_operator_refuses_settings_that_helm_did_not_check(operator):
    operator.install()
    for mistake, named in [
        ({"preflight": {"checks": {"gpu-health": {"expected_gpu": 8}}}}, "expected_gpu'"),
        ({"sidecar": {"resources": {"memory": "128m"}}}, "sidecar.resources.memory"),
        ({"sidecar": {"resources": {"cpu": 200}}}, "sidecar.resources.cpu"),
        ({"resources": {"agent": {"requests": None, "limits": {"cpu": 50}}}}, "agent.resources.limits.cpu"),
    ]:
        command = [BIN / "whichrank-operator", "--settings", operator.settings_file(mistake)]
        assert named in operator.cluster.run(*command, exits=(2,), with_stderr=True)


def test_helm_refuses_mistaken_values(chart):
    chart.apply({})
    for values, named in [
        ({"preflight": {"mode": "enforcing"}}, "mode"),
        ({"agent": {"resources": {"requests": None, "limits": {"cpu": 50}}}}, "schema.*limits.cpu"),
        ({"operator": {"replicas": 2000}}, "schema.*replicas"),
        (values_in("values-forgotten-m"), "sidecar.resources.cpu"),
        (values_in("values-misspelt-threshold"), "expected_gpu"),
    ]:
        assert_match(chart.refusal_of(values), named)


def test_without_the_chart_the_plugin_says_what_is_missing(outsider):
    assert_match(outsider.whichrank("doctor", exits=1), "fail +crd .*fail +injection .*helm")
    said = outsider.whichrank("diagnose", "job/none", exits=2)
    assert f"no pods in namespace {outsider.name}, and no Diagnosis" in said

"""From before the chart is installed: every GPU pod of a namespace that has opted in is watched."""
import contextlib
import json
import re
import time

import pytest

from harness import E2E, gangs
from harness.chart import Chart, usual_values
from harness.namespace import INJECTED, Namespace
from harness.waiting import assert_match, wait_equal, wait_for, wait_match

SOURCE = (E2E / "stand_ins/train.py").read_text()
HUNG_LINE = SOURCE[:SOURCE.index("os.read")].count("\n") + 1
LONGEST_NAMING_SECONDS = 10
QUEUED = {f"{gangs.KUEUE}/local-queue-name": "team", f"{gangs.KUEUE}/podset": "main"}
# By its name: the job's objects, its kind, and who watches it.
CASES = {
    "older": (gangs.indexed_job("older"), "job", "agent"),
    "away": (gangs.indexed_job("away"), "job", "agent"),
    "quota": (gangs.exact_quota() + gangs.indexed_job("quota", gangs.GUARANTEED), "job", "agent"),
    "queued": (gangs.indexed_job("queued", gangs.GUARANTEED, QUEUED), "job", "agent"),
    "no-empty-dir": (gangs.indexed_job("no-empty-dir"), "job", "sidecar"),
    "group": (gangs.pod_group("group"), "podgroup", "sidecar"),
}
NOT_INJECTED = {"older", "away"}


def map_of(ns):
    return json.loads(next(filter(None, (pod.annotation("ranks") for pod in ns.pods())), "{}"))


@pytest.fixture(scope="module")
def teams(cluster):
    """A namespace for each case, with its job under way."""
    chart = Chart(cluster)
    cluster.have_third_node(False)
    chart.uninstall()
    with contextlib.ExitStack() as stack:
        namespaces = {}
        for name, (objects, *_) in CASES.items():
            ns = namespaces[name] = Namespace(cluster, f"team-{name}-{int(time.time()) % 10000}", INJECTED)
            stack.callback(ns.remove)
            ns.create_all(objects)
            if name == "older":
                ns.wait_running(2)
                chart.prepare_namespace()
                chart.apply(usual_values())  # without --wait, so the webhook does not answer yet
            if name == "away":
                assert [pod.injected for pod in ns.wait_pods(2, lambda pod: True)] == [[], []]
                chart.ensure(usual_values())
        for name, ns in namespaces.items():
            ns.wait_watched(2)
            if name not in NOT_INJECTED:
                wait_equal(lambda: (map_of(ns).get("state"), map_of(ns).get("source")), ("moving", "counters"))
        yield namespaces


def test_jobs_lists_each_and_says_how_fully_it_is_watched(teams):
    def rows():
        return {row["name"]: row for row in teams["older"].whichrank_json("jobs", "-A")["jobs"] if row["name"] in CASES}

    wait_equal(lambda: {name: row["watched"] for name, row in rows().items()},
               {name: "partial" if name in NOT_INJECTED else "full" for name in CASES})
    assert {row["gpus"] for row in rows().values()} == {2}
    assert rows()["queued"]["queue"] == "team"
    assert_match(teams["older"].whichrank("top", "job/older"), "Not seen: .*calls are not counted, because the pod was")


def test_the_agent_serves_the_metrics_of_the_pods_that_it_watches(teams, chart):
    pod = teams["quota"].pods()[0]
    wait_for(lambda: chart.metric("seconds_since_progress", chart.agent_on(pod.node)),
             lambda values: f'{{namespace="{teams["quota"].name}",pod="{pod.name}"}}' in values)


def test_a_watcher_has_no_rights_and_sees_nothing_of_its_node(teams, cluster):
    pod = teams["quota"].pods()[0]
    node = cluster.node(pod.node)
    path, = node.sh(f"grep -ls WHICHRANK_POD_NAME={pod.name} $(pgrep whichrank-sidec | sed 's|.*|/proc/&/environ|')").split()
    process = path.removesuffix("/environ")
    status = dict(re.findall(r"(\w+):\t(.*)", node.sh(f"cat {process}/status")))
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert (int(status["CapEff"], 16), int(status["CapBnd"], 16), status["NoNewPrivs"]) == (0, 0, "1")
    assert node.sh(f"cd {process}/root; find host var/log/pods var/run/secrets/ dev sys/fs -mindepth 1 2>/dev/null || true") == ""
    assert node.sh(f"ls {process}/root/proc | grep '^[0-9]'").split() == ["1"]
    assert "eth" not in node.sh(f"cat {process}/net/dev")
    assert "kubelet" not in node.sh(f"cut -d' ' -f5 {process}/mountinfo")

    # The agent starts it again, and it finds the counters of the ranks that already run.
    node.sh(f"kill -KILL {process.removeprefix('/proc/')}")


@pytest.mark.parametrize("name", CASES)
def test_a_silent_hang_is_named_with_its_line(name, teams, chart):
    ns, (_, kind, watcher) = teams[name], CASES[name]
    first, culprit = sorted(ns.pods(), key=lambda pod: pod.name)
    assert ("sidecar" in culprit.injected) == (watcher == "sidecar")
    assert [volume for volume in culprit["spec"]["volumes"] if "emptyDir" in volume] == []
    assert first.annotation("diagnosis") == ""

    ns.sh(culprit.name, "kill -USR1 1")
    hung_at = time.monotonic()
    said = wait_for(lambda: ns.pod(first.name).annotation("diagnosis"),
                    lambda text: f"train.py:{HUNG_LINE})" in text, "the line", poll_seconds=0.2)
    seconds = time.monotonic() - hung_at
    print(f"\n{name}: named after {seconds:.1f} s")
    assert seconds < LONGEST_NAMING_SECONDS
    assert_match(said, f"Rank 1 .pod {culprit.name}, node node-.. is in load_batch")
    assert ("waits in ALLREDUCE #" in said) == (name not in NOT_INJECTED), "only counters number the calls"
    wait_match(lambda: ns.whichrank("top", f"{kind}/{name}"), "stuck [^\n]*rank 1: in load_batch")
    assert ns.logs(first.name) + ns.logs(culprit.name) == ""
    # Reading its stacks would take the time of the emulated nodes.
    ns.delete("Job")
    ns.delete("Pod", grace=1)

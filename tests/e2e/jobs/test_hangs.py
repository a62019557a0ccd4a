"""Jobs that stand still: from the silence to `kubectl describe`."""
import re
import time

from harness import E2E, ROOT, images
from harness.bundles import offline, save_bundle
from harness.leader_worker_set import start_group
from harness.waiting import assert_match, wait_equal, wait_for, wait_match
from harness.workloads import HOSTNAME, Job, gpu_pod, manifest

DEFAULT_ALARM_SECONDS = 300
LISTEN = "listen $((2 * index)) $((2 * index + 1)); [ $index = 0 ] || hang; step_until_told"


def raise_alarm(ns, pod):
    ns.annotate("Pod", pod, "stall-alarm-seconds", "1")


def wait_until_listening(ns, first, second):
    """As in a real job, every rank has opened its pipe some steps before the last one."""
    wait_for(lambda: ns.sh(second.name, "test -p /var/run/whichrank/pipes/rank_3.pipe && echo yes"))
    steps = len(ns.logs(first.name).splitlines())
    ns.wait_printed(first, f"step {steps + 5} ")


def test_a_replayed_stall_is_named_by_dumps_and_ended_on_request(cluster, ns):
    """Two pods hold two ranks each, and only the first prints. The trainers are root, and the sidecars are not."""
    ns.start(Job("stall", 2, LISTEN, "stall").keep_failed_pods().as_root().annotate("evidence", "enabled"))
    first, culprit = ns.wait_watched(2)
    wait_until_listening(ns, first, culprit)
    with cluster.start_on_control("chat", "/usr/bin/python3", E2E / "stand_ins/chat.py") as chat:
        ns.sh(first.name, "touch /tmp/stall")
        silent_since = time.monotonic()
        time.sleep(30)
        files = ns.sh(culprit.name, "echo /var/run/whichrank/*")
        assert time.monotonic() - silent_since < DEFAULT_ALARM_SECONDS
        assert "pipes" in files and "trace_" not in files, "a dump was asked for before the alarm"
        assert not re.search(f"{ns.name}/stall.*CollectiveStalled", chat.output())

        raise_alarm(ns, first.name)
        named = f"ank 2 .pod {culprit.name}"
        wait_for(lambda: ns.events(culprit.name))
        assert_match(ns.describe("pod", culprit.name), f"Warning +CollectiveStalled .*{named}, node node-.. has not "
                                                       "entered ALLREDUCE #4.*Waiting at .*train.py:30")
        wait_match(lambda: ns.kubectl("get", "diagnoses"), f"stall +CollectiveStalled +r{named}")
        wait_match(chat.output, f"{ns.name}/stall[^\n]*CollectiveStalled[^\n]*{named}")
    assert_match(ns.whichrank("diagnose", "job/stall", exits=1), "CollectiveStalled.*ank 2 ")
    assert [pod.is_running for pod in ns.pods()] == [True, True]

    ns.annotate("Pod", first.name, "on-stall", "end")
    ns.wait_job("stall", "Failed")
    assert ns.verdicts() == [("CollectiveStalled", culprit.name)]
    wait_equal(lambda: sorted(event["reason"] for event in ns.events(culprit.name)),
               ["CollectiveStalled", "EndedByWhichrank"])
    wait_equal(lambda: ns.diagnoses()[0]["incident"].get("by"), "whichrank")


def silent_job():
    """Python that prints nothing, with the /dev/shm that most GPU jobs have. Rank 1 hangs."""
    job = Job("silent", 2, "").mount("/dev/shm", emptyDir={"medium": "Memory"})
    job.trainer.update(image=images.TRAIN,
                       command=["sh", "-c", "exec python -S /train.py $JOB_COMPLETION_INDEX 2 1"])
    job.trainer["securityContext"]["readOnlyRootFilesystem"] = True
    return job


def test_a_silent_job_is_named_by_counters_and_stacks(chart, tenant, new_namespace):
    ns = tenant
    ns.start(silent_job())
    first, culprit = ns.wait_running(2)
    source = (ROOT / "tests/support/silent_rank.py").read_text()
    line = source[:source.index("os.read")].count("\n") + 1
    named = (f"Rank 1 .pod {culprit.name}, node node-.. is in load_batch .train.py:{line}., reading a pipe; "
             "1 rank waits in ALLREDUCE #21")
    wait_match(lambda: ns.pod(first.name).annotation("diagnosis"), f"^CollectiveStalled.*{named}.*No alarm yet")
    assert ns.events(first.name) == []
    assert [pod.label("reason") for pod in ns.pods()] == ["", ""]

    raise_alarm(ns, first.name)
    wait_match(lambda: ns.describe("pod", first.name), f"Warning +CollectiveStalled .*{named}")
    assert ns.logs(first.name) + ns.logs(culprit.name) == ""
    wait_match(lambda: ns.whichrank("top", "job/silent"), "stuck [^\n]*rank 1: in load_batch")
    said = ns.whichrank("diagnose", "job/silent", exits=1)
    assert_match(said, "Stacks.*rank 1 .stuck.*rank 0 .waiting.: in all_reduce")
    stacks = ns.whichrank_json("stacks", "job/silent")
    assert stacks["unanswered"] == []
    assert [(group["ranks"], group["processes"][0]["pod"]) for group in stacks["groups"]] == [("0", first.name),
                                                                                              ("1", culprit.name)]
    assert f"load_batch (train.py:{line})" in stacks["groups"][1]["threads"][0]["frames"]

    # Another tenant on the culprit's node, with the same user, asks for the culprit's process by each of its pids.
    neighbours = new_namespace()
    neighbours.start(Job("neighbour", 1, "hang").on_node(culprit.node))
    neighbour, = neighbours.wait_running(1)
    paths = ns.cluster.node(culprit.node).sh("grep -ls train.py /proc/[0-9]*/cmdline || true").split()
    pids = [{"pid": int(path.split("/")[2])} for path in paths]
    assert pids
    query = {"pod": culprit.name, "namespace": ns.name, "ranks": [{"pid": 1}, *pids]}

    def stacks_for(namespace, pod):
        url, token = f"{chart.agent_url(culprit.node)}/v1/stacks", namespace.token_for_operator(pod.name)
        return wait_for(lambda: ns.cluster.post(url, query, token), lambda answer: answer[0] == 200)[1]

    wait_match(lambda: stacks_for(ns, culprit), "load_batch")
    answer = stacks_for(neighbours, neighbour)
    assert '"ranks"' in answer and "train.py" not in answer


def test_a_crash_is_recovered_from_and_a_later_hang_has_its_own_diagnosis(ns):
    """Pod 0 crashes, and pod 1 loses its peer. Both restart in place and train on, until rank 2 falls asleep."""
    def story():
        return [(*verdict, status["withdrawn"]) for verdict, status in zip(ns.verdicts(), ns.diagnoses())]

    command = f"[ -e /state/ran ] || {{ touch /state/ran; await; crash_with_peer; }}; {LISTEN}"
    job = Job("phoenix", 2, command, "stall").restarts_in_place().as_root().mount("/state", emptyDir={})
    ns.start(job.annotate("evidence", "enabled"))
    first, second = ns.wait_watched(2)
    ns.release([first, second])
    crash = ("ApplicationError", first.name, True)
    wait_equal(story, [crash])
    ns.wait_pods(2, lambda pod: pod.marks == [])

    wait_until_listening(ns, first, second)
    ns.sh(first.name, "touch /tmp/stall")
    raise_alarm(ns, first.name)
    both = [crash, ("CollectiveStalled", second.name, False)]
    wait_equal(story, both)
    named = f"^CollectiveStalled.*ank 2 .pod {second.name}"
    assert_match(ns.whichrank("diagnose", "job/phoenix", exits=1), named)

    ns.delete("Job", "phoenix")
    wait_equal(ns.pods, [])
    assert story() == both
    assert_match(ns.whichrank("diagnose", "job/phoenix", exits=1), named)


def wait_for_hang(ns, culprit, job=None):
    wait_match(lambda: ns.pod(culprit).annotation("diagnosis"), f"^CollectiveStalled.*{culprit}.*load_batch")
    raise_alarm(ns, culprit)
    return ns.wait_verdict("CollectiveStalled", culprit, job=job)


def test_hangs_in_users_code_do_not_count_against_the_node(ns):
    ns.start_manifest("hardened-hang")
    node = ns.wait_pods(2, lambda pod: pod.node)[1].node
    service, plain = manifest("plain-hang")
    plain["spec"]["template"]["spec"]["nodeSelector"] = {HOSTNAME: node}
    ns.create_all([service, plain])
    for job in "hard", "plain":
        status = wait_for_hang(ns, ns.wait_running(2, job)[1].name, job)
        assert status["culprits"][0]["node"] == node
    row = ns.node_rows()[node]
    assert (row["failures"], row["repeat_offender"]) == (0, False)


def test_a_bundle_replays_to_the_verdict_that_the_cluster_gave(ns, tmp_path):
    ns.start_manifest("plain-hang")
    _, culprit = ns.wait_running(2)
    status = wait_for_hang(ns, culprit.name)
    name = wait_for(lambda: ns.pod(culprit.name).label("verdict"))
    wait_for(lambda: ns.get("Recording", name))
    replayed = offline("diagnose", save_bundle(ns, "plain", tmp_path), "--replay")
    assert (replayed["reason"], replayed["culprits"]) == (status["reason"], status["culprits"])


def test_a_hang_across_the_pods_of_a_server_is_named(ns):
    _, worker = start_group(ns, *manifest("lws-service-hang"))
    wait_for_hang(ns, worker)
    assert_match(ns.whichrank("diagnose", "lws/stuck", exits=1), f"^CollectiveStalled.*Rank 1 .pod {worker}")


def test_ranks_that_are_pid_1_of_two_containers_are_told_apart_until_the_pod_opts_out(ns):
    """The pod has no sidecar, because it is Guaranteed and has Kueue's label."""
    settings = "NNODES=2 MASTER_ADDR=127.0.0.1 HANG_AT=15"
    pod = gpu_pod("two", {"kueue.x-k8s.io/podset": "main"}, restartPolicy="Never")
    pod["spec"]["containers"] = [{
        "name": f"rank-{rank}", "image": images.TRAIN,
        "command": ["sh", "-c", f"RANK={rank} {settings} exec python -S /workspace/train.py"],
        "resources": {"limits": {"nvidia.com/gpu": 1, "cpu": "300m", "memory": "128Mi"}}} for rank in range(2)]
    assert ns.create(pod).injected == ["preflight"]
    assert_match(wait_for_hang(ns, "two")["summary"], "^Rank 1 .*is in load_batch .*1 rank waits in ALLREDUCE")

    ns.patch("Pod", "two", {"metadata": {"labels": {"whichrank.dev/inject": "disabled"}}})
    wait_equal(lambda: (ns.pod("two").marks, ns.pod("two").label("watched-by")), ([], ""))
    wait_equal(lambda: [(each["incident"]["state"], each["incident"].get("how")) for each in ns.diagnoses()],
               [("over", "opted-out")])
    assert [row["watched"] for row in ns.whichrank_json("jobs")["jobs"]] == ["none"]

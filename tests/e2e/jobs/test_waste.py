"""Jobs that hold their GPUs for nothing, and what is remembered of them."""
from harness import gangs
from harness.namespace import INJECTED
from harness.waiting import assert_match, wait_equal, wait_for, wait_match


def test_a_pod_whose_trainer_has_died_is_named_as_idle(ns):
    ns.start_manifest("crash-then-sleep")
    pod, = ns.wait_watched(1)
    ns.wait_printed(pod, "ValueError")
    said = wait_match(lambda: ns.whichrank("top", "job/parked"), "state is unknown.*It was last seen")
    assert "moving" not in said

    ns.annotate("Pod", pod.name, "stall-alarm-seconds", "5")
    status = ns.wait_verdict("GpusIdle", pod.name)
    assert_match(status["summary"], "holds 1 GPU that no process has used since .*ValueError: expected 3 channels")
    assert_match(ns.whichrank("diagnose", "job/parked", exits=1), "^GpusIdle")
    assert_match(ns.whichrank("jobs"), "parked [^\n]*GpusIdle")
    assert ns.pod(pod.name).is_running


def test_a_loss_that_stays_nan_is_named(ns):
    ns.create_all(gangs.indexed_job("diverged", SILENT=0, NAN_AT=5))
    first, _ = ns.wait_watched(2)
    ns.wait_printed(first, "step 30 loss nan")
    ns.annotate("Pod", first.name, "stall-alarm-seconds", "30")
    status, = wait_for(lambda: [status for status in ns.diagnoses() if status["reason"] == "LossNaN"])
    assert_match(status["summary"], "NaN.* since .*GPU-hours")
    assert [pod.is_running for pod in ns.pods()] == [True, True]


def test_a_hang_that_is_deleted_before_its_alarm_is_remembered(ns):
    ns.start_manifest("hang-deleted-early")
    _, culprit = ns.wait_running(2)
    status, = wait_for(lambda: ns.diagnoses(with_pauses=True))
    assert (status["incident"]["state"], ns.events()) == ("paused", [])

    ns.delete("Job", "quick")
    wait_equal(ns.pods, [])
    wait_equal(lambda: [status["incident"].get("how") for status in ns.diagnoses()], ["deleted"])
    assert_match(ns.whichrank("diagnose", "job/quick", exits=1), f"Rank 1 .pod {culprit.name}, node {culprit.node}")
    ns.become_viewer()
    incident = ns.diagnoses()[0]["incident"]
    assert incident["gpu_seconds"] >= 2 * 30
    assert round(ns.whichrank_json("report")["gpu_hours_lost"] * 3600) == round(incident["gpu_seconds"])


def test_pods_that_the_webhook_never_saw_get_a_verdict_from_their_output(outsider):
    ns = outsider
    ns.create_all(gangs.indexed_job("late", SILENT=0))
    first, second = ns.wait_running(2)
    ns.wait_printed(first, "step 3 ")
    assert [row["watched"] for row in ns.whichrank_json("jobs")["jobs"]] == ["none"]

    ns.cluster.client.patch("Namespace", ns.name, {"metadata": {"labels": INJECTED}})
    ns.wait_watched(2)
    wait_match(lambda: ns.whichrank("top", "job/late"), "The job is moving")
    # Its peer fails a moment later, and the Job then deletes whichever pod it still takes to run.
    ns.sh(second.name, "kill -USR2 1", exits=range(256))
    assert "ValueError" in ns.wait_verdict("ApplicationError", second.name)["summary"]

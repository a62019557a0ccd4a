"""A peer that cannot start is named if others can only wait for it, and not if they work."""
from harness.waiting import assert_match, wait_for


def test_a_gangs_unschedulable_pod_is_named(ns):
    ns.start_manifest("one-pod-pending")
    ns.wait_running(1)
    pending, = ns.wait_pods(1, lambda pod: not pod.node)
    status = ns.wait_verdict("PeerPending", pending.name)
    assert_match(status["summary"], "holds 9 GPUs.*Insufficient nvidia.com/gpu")
    assert_match(ns.whichrank("diagnose", "job/gang", "--logs-only", exits=1), f"^PeerPending: Pod {pending.name} ")


def test_a_peer_that_a_quota_refuses_is_named(ns):
    ns.start_manifest("peer-refused-by-quota")
    holder, = ns.wait_watched(1)
    status, = wait_for(ns.diagnoses)
    assert status["reason"] == "PeerPending"
    assert "exceeded quota: gpus" in status["summary"]
    assert holder.name not in [culprit.get("pod") for culprit in status["culprits"]]


def test_a_trial_that_waits_for_its_turn_is_no_failure(ns):
    ns.start_manifest("sweep-waits-for-room")
    ns.wait_watched(1)
    ns.stays_quiet()
    assert sorted((pod.phase, pod.marks) for pod in ns.pods()) == [("Pending", []), ("Running", [])]


def test_a_ray_worker_that_waits_for_room_is_no_failure(ns):
    ns.start_manifest("ray-autoscaling")
    ns.wait_watched(1)
    ns.stays_quiet()
    assert sorted((pod.phase, pod.marks) for pod in ns.pods()) == [("Pending", []), ("Running", [])]

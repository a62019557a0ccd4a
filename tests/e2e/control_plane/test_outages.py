"""A sidecar with no operator outlasts the API server's absence, a revoked token and its own restart."""
import shutil

from harness.beside import SIDECAR, TIMEOUT_LOG, save_account
from harness.waiting import wait_for, wait_match
from harness.workloads import bare_pod

ACCOUNT = "whichrank-standalone"


def test_a_lone_sidecar_outlasts_outages(cluster, outsider):
    ns = outsider
    ns.allow_standalone_sidecars()
    pod = ns.create(bare_pod("trainer", serviceAccountName=ACCOUNT))
    account = save_account(cluster, "sidecar", ns.token(ACCOUNT, audience="expired"))
    log = account / "job.log"

    def start_sidecar():
        return cluster.start_on_control(
            "sidecar", *SIDECAR, "--log", log, KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=6443,
            WHICHRANK_SERVICE_ACCOUNT=account, WHICHRANK_POD_NAMESPACE=ns.name, WHICHRANK_POD_NAME=pod.name,
            WHICHRANK_POD_UID=pod.uid)

    with start_sidecar() as sidecar:
        with cluster.api_server_stopped():
            shutil.copy(TIMEOUT_LOG, log)
            wait_match(sidecar.output, "cannot annotate")
        wait_match(sidecar.output, "said 401")
        (account / "token").write_text(ns.token(ACCOUNT, pod.name))
        wait_match(lambda: ns.pod(pod.name).annotation("diagnosis"), "^CollectiveTimeout")
        wait_for(lambda: ns.events(pod.name))
        assert sidecar.stop() == 0

    with start_sidecar() as sidecar:
        wait_match(sidecar.output, "(^|\n)CollectiveTimeout")
        assert sidecar.stop() == 0
    assert len(ns.events(pod.name)) == 1

"""Fixtures of all the cluster tests. Each folder's conftest.py says what its tests run on."""
import contextlib
import fcntl
import os
import re
import secrets

import pytest

from harness import rig
from harness.chart import Chart
from harness.namespace import INJECTED, RESTRICTED, Namespace

SKIPPED_EXIT = 77  # ctest's SKIP_RETURN_CODE
# The same in all workers of one session. Only the session that started the cluster takes it down.
SESSION = os.environ.setdefault("WHICHRANK_TEST_SESSION", secrets.token_hex(8))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return
    if not rig.why_unusable() and (rig.STATE / f"started-by-{SESSION}").exists():
        rig.Cluster().down()
    # pytest exits 0 after a skip, which would hide it from ctest.
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    for reason in {report.longrepr[2] for report in skipped}:
        print("\nSKIPPED:", reason.removeprefix("Skipped: "))
    if skipped and session.exitstatus == 0:
        session.exitstatus = SKIPPED_EXIT


def pytest_runtest_setup():
    if rig.why_unusable():
        pytest.skip(rig.why_unusable())


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when == "call" and report.failed:
        for name, value in item.funcargs.items():
            if hasattr(value, "trouble"):
                report.sections.append((f"state of `{name}`", value.trouble()))


@pytest.fixture(scope="session")
def one_at_a_time():
    """A `with` block that no two of pytest's workers are in at once."""
    @contextlib.contextmanager
    def lock():
        with open(f"{rig.STATE}.lock", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    return lock


@pytest.fixture(scope="session")
def cluster(one_at_a_time):
    """Two nodes, each with make-believe GPUs and a Soft-RoCE port."""
    cluster = rig.Cluster()
    with one_at_a_time():
        if not cluster.is_up():
            cluster.down()
            try:
                cluster.up_with_nodes()
            finally:
                (cluster.state / f"started-by-{SESSION}").touch()
    return cluster


@pytest.fixture
def chart(cluster):
    return Chart(cluster)


@pytest.fixture
def new_namespace(request, cluster):
    stem = re.sub("[^a-z0-9]+", "-", request.node.name.removeprefix("test_").lower())[:24].strip("-")
    with contextlib.ExitStack() as stack:
        def make(labels=INJECTED):
            namespace = Namespace(cluster, f"{stem}-{secrets.token_hex(2)}", labels)
            if cluster.is_up():  # a control plane alone ends with its test
                stack.callback(namespace.remove)
            return namespace
        yield make


@pytest.fixture
def ns(new_namespace):
    """A namespace that has opted in."""
    return new_namespace()


@pytest.fixture
def tenant(new_namespace):
    """The same, under Pod Security's restricted level."""
    return new_namespace(RESTRICTED)


@pytest.fixture
def outsider(new_namespace):
    """A namespace that has not opted in."""
    return new_namespace({})


@pytest.fixture
def whole_cluster(request, cluster, chart):
    """For a test that changes nodes or the chart. Afterwards every node is in service again."""
    assert not hasattr(request.config, "workerinput"), "this test needs the cluster to itself: run it without -n"
    yield
    for node in cluster.nodes():
        if node.state() in ("needs-person", "acknowledged") or node.fault().get("reason") == "HardwareMissing":
            cluster.kubectl("whichrank", "release", node.name)
        node.wait_until_untainted()

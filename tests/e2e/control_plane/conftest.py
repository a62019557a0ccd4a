"""Each of these tests has a control plane of its own, with no kubelet. Our programs run beside its API server."""
import os
import pathlib

import pytest

from harness import rig
from harness.beside import Operator


@pytest.fixture
def cluster():
    cluster = rig.Cluster(pathlib.Path(f"{rig.STATE}-{os.getpid()}"))
    try:
        cluster.rig("up", 0)
        yield cluster
    finally:
        cluster.down()


@pytest.fixture
def operator(cluster):
    """Not yet installed or started."""
    operator = Operator(cluster)
    yield operator
    operator.stop()


@pytest.fixture
def webhook(operator):
    """An operator with the chart's defaults, which injects pods."""
    return operator.install().lead().wait_for_webhook()

"""The preflight and the sidecar of manifests/standalone, on a cluster without the chart. These may run side by side."""
import pytest

from harness.chart import Chart


@pytest.fixture(scope="module")
def no_chart(cluster, one_at_a_time):
    with one_at_a_time():
        chart = Chart(cluster)
        chart.uninstall()
        chart.remove_definitions()
        cluster.kubectl("apply", "-f", "manifests/standalone/fence.yaml")


@pytest.fixture
def ns(no_chart, outsider):
    outsider.allow_standalone_sidecars()
    return outsider

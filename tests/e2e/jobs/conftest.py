"""Jobs under the chart. No test here changes a node or the chart, so they may run side by side."""
import pytest

from harness.chart import Chart, usual_values


@pytest.fixture(scope="module")
def usual_chart(cluster, one_at_a_time):
    with one_at_a_time():
        cluster.have_third_node(False)
        Chart(cluster).ensure(usual_values())


@pytest.fixture(autouse=True)
def under_the_chart(usual_chart, chart):
    """It asks for `chart` so that a failure shows the operator's log."""

"""Tests that change one of the two nodes, or the chart, and so run one at a time."""
import pytest

from harness.chart import usual_values


@pytest.fixture(autouse=True)
def two_nodes_and_the_chart(whole_cluster, cluster, chart):
    """Each test starts from these values, whatever the one before it left."""
    cluster.have_third_node(False)
    chart.ensure(usual_values())

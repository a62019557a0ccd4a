"""Tests of links and of repairs, which need a third node and run one at a time."""
import pytest


@pytest.fixture(autouse=True)
def three_nodes_and_the_chart(whole_cluster, cluster, chart, values):
    """Each test starts from its module's `values`, whatever the one before it left."""
    cluster.have_third_node(True)
    chart.ensure(values)

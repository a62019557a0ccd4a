# Expected, on 3 nodes: ports that went down on two of them 11 minutes apart keep both tainted after the leader restarts.
nodes: {taint: true, breakerNodes: 2, maxTaintedPercent: 100}

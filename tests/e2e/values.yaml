# Emulated nodes are slow, and the tests are short.
preflight:
  networkSeconds: 20
  checks: {gpu-allocation: {action: skip}} # the nodes' GPUs are make-believe
certificates: {lifetimeSeconds: 180}
nodes: {taint: true, maxTaintedPercent: 50}
stalls: {end: annotated}
agent: {reportSeconds: 5}
notify: {secretName: chat}

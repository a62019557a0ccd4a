apiVersion: v1
kind: Pod
metadata: {name: w-0}
status:
  phase: Failed
  containerStatuses:
  - {name: main, state: {terminated: {reason: OOMKilled, exitCode: 137}}}

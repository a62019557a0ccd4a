nodes:
  checkIdleHours: 24
  drain: true
  drainBarePods: true
  drainEmptyDirs: true
  settleSeconds: 5
  remediationTemplate: {apiVersion: remediation.example.com/v1, kind: RebootRemediationTemplate, namespace: remediator, name: reboot}
preflight:
  checks: {acs: {action: skip}} # as the manual says for virtual machines
fabric:
  schedule: "0 3 29 2 *" # the test starts its Job by hand

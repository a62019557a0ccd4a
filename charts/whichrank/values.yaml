image:
  # Where you pushed the image that scripts/image builds. Every part runs from it.
  repository: localhost/whichrank
  tag: dev
  # The tag of the larger image with AMD's runtime. If set, pods with AMD GPUs run their preflight from it.
  rocmTag: ""
  # Tenants' pods run the image too. From Kubernetes 1.35 they must be able to pull it even where the node has it, so
  # there only pods that name one of these Secrets are injected, unless tenantsCanPull says that they need none.
  pullSecrets: []
  tenantsCanPull: false

preflight:
  # observe reports faults and blocks nothing.
  mode: enforce
  # quick, standard or burn-in.
  level: standard
  # By check: {action: block|warn|skip} and its thresholds. See docs/checks.md.
  checks: {}
  # All of a preflight's network calls share this time.
  networkSeconds: 2

sidecar:
  # Its limits, where the job's container has them and no quota counts them. It requests nothing where it can.
  resources: {cpu: 200m, memory: 128Mi}
  # In a Guaranteed pod, and under a LimitRange's minimum, it must request something. It is left out of such a pod:
  # where-safe, if a quota has no room to spare, or Kueue or KAI would not count it; always, only if the pod itself
  # would be refused; never, in any case. The node's agent then watches the pod. See docs/injection.md.
  addRequests: where-safe
  # Its emptyDir makes a plain `kubectl drain` refuse, so where-safe adds it only to pods that have one. Or always.
  # Any other pod gets the NCCL plugin from the node's agent.
  addVolume: where-safe
  # Which pods get NCCL_DEBUG=WARN, PyTorch's flight recorder and its pipe. The recorder can hang a rank, and these
  # override an image's ENV. Unset: those annotated whichrank.dev/evidence: enabled. true: all. false: none.
  # addEvidenceSettings: true
  # false keeps the logs' own words out of annotations, Events and Diagnosis objects.
  quoteLogs: true
  # When NCCL's RAS may be asked: after-failure, after-silence or never. after-silence also asks RAS once at a stall's
  # alarm, and asks for dumps before it. That can name a stalled rank sooner, but both have crashed healthy jobs.
  ras: after-failure
  # 0 serves no metrics.
  metricsPort: 19750

stalls:
  # Names the rank that a job waits for while it waits, before any timeout.
  detect: true
  # What the NCCL profiler plugin counts: calls, kernels (also when each GPU starts a call) or disabled.
  ncclPlugin: calls
  # A stall becomes an alarm once it outlasts both this and the pauses that the job has come back from.
  alarmSeconds: 300
  # Whether the job is then ended: never, annotated (pods with whichrank.dev/on-stall: end) or always.
  end: never

notify:
  # A Secret, in the release's namespace, with the URL of a Slack-compatible webhook. Each verdict is posted there.
  secretName: ""
  # Empty posts only to the destinations below.
  secretKey: url
  # Webhooks that a namespace may name with whichrank.dev/notify, to get its own verdicts. The URL of each is in that
  # Secret, under the destination's name. For example: {vision-chat: {namespaces: [vision, vision-dev]}}
  destinations: {}

# What a namespace may choose for itself, by annotations. See docs/teams.md.
teams:
  # For whichrank.dev/preflight-mode: enforce, observe or both.
  preflightModes: [enforce]
  # For whichrank.dev/stall-alarm-seconds.
  minAlarmSeconds: 60
  maxAlarmSeconds: 3600
  # For whichrank.dev/on-stall: end, keep or both. end gives the operator the right to patch pods.
  onStall: []

# More diagnosis rules, as YAML text. See docs/rules.md.
rules: ""

nodes:
  # Taints a node while the agent's own evidence shows a fault.
  taint: false
  # Of the nodes with GPUs, rounded down, but at least one. No more are ever drained, repaired or checked at once.
  maxTaintedPercent: 10
  # A check that starts to fail on this share of them, and on at least this many, drops to warn.
  breakerPercent: 30
  breakerNodes: 3
  # A job's replacement pods prefer any node to one that has just blocked or failed it.
  steerRetries: true
  # Evicts the pods of a node that has been tainted for settleSeconds. See docs/nodes.md.
  drain: false
  settleSeconds: 120
  # A drain spares pods with no controller, and pods with an emptyDir, and waits for them to end. These evict them too.
  drainBarePods: false
  drainEmptyDirs: false
  # Then repairs it, by a Job with this spec, or by a template {apiVersion, kind, namespace, name}.
  repairJob: {}
  remediationTemplate: {}
  # In 24 hours; then it needs a person.
  maxRepairs: 2
  # How long a drain, a repair or a re-test may take.
  stepSeconds: 1800
  # Runs the preflight on each idle node this often; 0 never does.
  checkIdleHours: 0
  # For the pods that check a node, where NVIDIA's runtime is not the default one.
  checkRuntimeClassName: ""

fabric:
  # A cron schedule for testing the links between all nodes. Faults become Events on the nodes.
  schedule: ""
  # The node label that names its switch, if it is none of the usual ones.
  switchLabel: ""

certificates:
  # true leaves them to cert-manager.
  certManager: false
  lifetimeSeconds: 7776000

operator:
  replicas: 2
  diagnosisHours: 168
  writesPerSecond: 50
  # Where an admission policy may apply, submit each injected pod as a dry run first. See docs/security.md.
  dryRunPods: true
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  # By default the chart's own class, which no job can pre-empt and which pre-empts no job.
  priorityClassName: ""

agent:
  # It must run wherever an injected pod may, launchers' nodes included.
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  # As for the operator.
  priorityClassName: ""
  podLogs: /var/log/pods
  reportSeconds: 30
  # How long a node may have GPUs and no driver before that is a fault.
  driverGraceSeconds: 600
  # It watches the pods that have no sidecar: one for each 16Mi of its memory limit.
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 1Gi}

podMonitor:
  # Needs the Prometheus operator.
  enabled: false
  labels: {}

prometheusRule:
  # The alerts of files/alerts.yaml. Needs the Prometheus operator.
  enabled: false
  labels: {}

dashboard:
  # files/dashboard.json, as a ConfigMap for Grafana to find.
  enabled: false
  # By default, grafana_dashboard: "1".
  labels: {}

# Do not set this. It tells these defaults from those of 0.1.0, which `helm upgrade --reuse-values` carries forward.
defaultsVersion: 2

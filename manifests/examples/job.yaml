# With the chart installed a Job needs nothing of whichrank's. This one adds a podFailurePolicy that acts on verdicts.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # The job's own set-up or code is at fault, so another try would end the same way.
      - action: FailJob
        onExitCodes: {operator: In, values: [92]}
      - action: FailJob
        onPodConditions: [{type: whichrank.dev/CodeFault}]
      # The node or the fabric is at fault: try again without counting. The new pod prefers another node, but if there is
      # none it lands on the same one, for ever. So set the chart's nodes.taint, or use Count.
      - action: Ignore
        onExitCodes: {operator: In, values: [91]}
      - action: Ignore
        onPodConditions: [{type: whichrank.dev/NodeFault}, {type: whichrank.dev/FabricFault}]
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: your-training-image
          command: [python, train.py]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {nvidia.com/gpu: 1}

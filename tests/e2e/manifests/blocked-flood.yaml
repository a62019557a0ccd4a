# Expected, with node-2's RDMA port down: the pods that are blocked there in turn share one Diagnosis.
apiVersion: batch/v1
kind: Job
metadata: {name: flood}
spec:
  podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [91]}}]}
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/hostname: node-2}
      tolerations: [{key: whichrank.dev/node-fault, operator: Exists}] # as if nodes.taint were off, its default
      containers:
        - name: trainer
          image: localhost/busybox:test
          command: ["true"]
          env: [{name: NCCL_IB_HCA, value: rxe0}]
          resources: {limits: {nvidia.com/gpu: 1}}

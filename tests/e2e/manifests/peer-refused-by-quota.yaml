# Expected: PeerPending, quoting the quota: pod 0 holds its GPU while the Job controller is refused pod 1.
apiVersion: v1
kind: ResourceQuota
metadata: {name: gpus}
spec: {hard: {requests.nvidia.com/gpu: "1"}}
---
apiVersion: v1
kind: Service
metadata: {name: half}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {job-name: half}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: half}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: half
      containers:
        - name: trainer
          image: localhost/train:test
          command: [sh, -c, "RANK=$JOB_COMPLETION_INDEX NNODES=2 MASTER_ADDR=half-0.half exec python -S /workspace/train.py"]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

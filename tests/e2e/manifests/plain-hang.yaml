# Expected: the hang at step 15 is named; with hardened-hang.yaml hung too, `nodes` has no repeat offender.
apiVersion: v1
kind: Service
metadata: {name: plain}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {job-name: plain}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: plain}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: plain
      containers:
        - name: trainer
          image: localhost/train:test
          command: [sh, -c, "RANK=$JOB_COMPLETION_INDEX NNODES=2 MASTER_ADDR=plain-0.plain HANG_AT=15 exec python -S /workspace/train.py"]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

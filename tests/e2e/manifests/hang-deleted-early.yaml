# Expected: if its owner deletes this job a minute into its hang, a Diagnosis still says which rank and node it was.
apiVersion: v1
kind: Service
metadata: {name: quick}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {job-name: quick}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: quick}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: quick
      containers:
        - name: trainer
          image: localhost/train:test
          command: [sh, -c, "RANK=$JOB_COMPLETION_INDEX NNODES=2 MASTER_ADDR=quick-0.quick HANG_AT=15 exec python -S /workspace/train.py"]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

# Expected: after node-2 is powered off, the verdict says that it went down, also once it has booted again.
apiVersion: v1
kind: Service
metadata: {name: steady}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {job-name: steady}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: steady}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 20
  template:
    spec:
      restartPolicy: OnFailure
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {job-name: steady}}}
      subdomain: steady
      containers:
        - name: trainer
          image: localhost/train:test
          command: [sh, -c, "RANK=$JOB_COMPLETION_INDEX NNODES=2 MASTER_ADDR=steady-0.steady exec python -S /workspace/train.py"]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

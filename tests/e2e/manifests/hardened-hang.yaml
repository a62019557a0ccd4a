# Expected: the hang is named, and as it is in the job's own load_batch, `nodes` does not count it against the node.
apiVersion: v1
kind: Service
metadata: {name: hard}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {job-name: hard}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hard}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: hard
      hostNetwork: true
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {job-name: hard}}}
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: trainer
          image: localhost/train:test
          command: [sh, -c, "RANK=$JOB_COMPLETION_INDEX NNODES=2 MASTER_ADDR=hard-0.hard HANG_AT=15 exec python -S /workspace/train.py"]
          resources: {limits: {nvidia.com/gpu: 1}}
          securityContext: {readOnlyRootFilesystem: true, runAsUser: 1000}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

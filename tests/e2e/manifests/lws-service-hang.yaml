# Expected: in a server, a rank that stops in an all-reduce across pods is still named.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: stuck}
spec:
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata: {annotations: {whichrank.dev/workload: service}}
      spec:
        containers:
          - name: server
            image: localhost/train:test
            command:
              - sh
              - -c
              - RANK=$LWS_WORKER_INDEX NNODES=2 MASTER_ADDR=$LWS_LEADER_ADDRESS HANG_AT=15 exec python -S /workspace/train.py
            resources: {limits: {nvidia.com/gpu: 1}}
            volumeMounts: [{name: shm, mountPath: /dev/shm}]
        volumes: [{name: shm, emptyDir: {medium: Memory}}]

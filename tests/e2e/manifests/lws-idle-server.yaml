# Expected: this healthy server of two pods, which waits for requests, raises no stall.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve}
spec:
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: localhost/train:test
            command:
              - sh
              - -c
              - RANK=$LWS_WORKER_INDEX NNODES=2 MASTER_ADDR=$LWS_LEADER_ADDRESS STEPS=12 SERVE=1 exec python -S /workspace/train.py
            resources: {limits: {nvidia.com/gpu: 1}}
            volumeMounts: [{name: shm, mountPath: /dev/shm}]
        volumes: [{name: shm, emptyDir: {medium: Memory}}]

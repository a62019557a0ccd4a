# Expected: evicting a pod of this server, as a drain does, is no failure.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: vllm}
spec:
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: localhost/busybox:test
            command: [sh, -c, "trap 'exit 0' TERM; echo 'Application startup complete.'; sleep 86400 & wait"]
            resources: {limits: {nvidia.com/gpu: 1}}

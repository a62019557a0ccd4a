# Expected: no Diagnosis. A Ray cluster (KubeRay's labels) works with the workers that it has, while one waits for room.
apiVersion: v1
kind: Pod
metadata: {name: tune-worker-a, labels: {ray.io/cluster: tune, ray.io/node-type: worker}}
spec:
  restartPolicy: Never
  containers:
    - name: trainer
      image: localhost/busybox:test
      command: [sh, -c, "trap 'exit 0' TERM; sleep 86400 & wait"]
      resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Pod
metadata: {name: tune-worker-b, labels: {ray.io/cluster: tune, ray.io/node-type: worker}}
spec:
  restartPolicy: Never
  containers:
    - name: trainer
      image: localhost/busybox:test
      command: [sh, -c, "trap 'exit 0' TERM; sleep 86400 & wait"]
      resources: {limits: {nvidia.com/gpu: 64}}

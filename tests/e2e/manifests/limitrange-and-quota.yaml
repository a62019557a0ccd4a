# Expected: a pod with one GPU and no other resources fits both of these, with both injected containers.
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      min: {cpu: 500m, memory: 256Mi}
      default: {cpu: "1", memory: 512Mi}
      maxLimitRequestRatio: {cpu: "1"}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {requests.cpu: "2", limits.cpu: "2", requests.memory: 1Gi, limits.memory: 1Gi, requests.nvidia.com/gpu: "1"}

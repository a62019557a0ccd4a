# Expected: it gets a pod on a faulty node. Its selector and toleration are those of the GPU Operator's driver.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: driver}
spec:
  selector: {matchLabels: {app: driver}}
  template:
    metadata: {labels: {app: driver}}
    spec:
      nodeSelector: {nvidia.com/gpu.deploy.driver: "true"}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers: [{name: main, image: "localhost/busybox:test", command: [sleep, "9999"]}]

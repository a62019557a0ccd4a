# Virtual functions through Multus, IPC_LOCK, settings from a ConfigMap, and NCCL's log on a shared volume.
metadata: {name: llm-0, annotations: {k8s.v1.cni.cncf.io/networks: "rail-0,rail-1"}}
spec:
  restartPolicy: Never
  containers:
    - {name: exporter, image: exporter}
    - name: trainer
      image: trainer
      envFrom: [{configMapRef: {name: fabric}, prefix: NCCL_}]
      env:
        - {name: RUN, value: run-7}
        - {name: NCCL_DEBUG_FILE, value: "/shared/$(RUN)/nccl.%h.%p"}
      securityContext: {capabilities: {add: [IPC_LOCK]}}
      resources:
        limits: {nvidia.com/gpu: "2", nvidia.com/rail-0: "1", nvidia.com/rail-1: "1"}
        requests: {cpu: "8", nvidia.com/gpu: "2", nvidia.com/rail-0: "1", nvidia.com/rail-1: "1"}
      volumeMounts: [{name: shared, mountPath: /shared}]
  volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]

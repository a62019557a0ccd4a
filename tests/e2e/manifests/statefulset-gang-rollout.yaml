# Expected: `kubectl rollout restart sts/gang` of this healthy gang blames no node and no fabric.
apiVersion: v1
kind: Service
metadata: {name: gang}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: gang}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gang}
spec:
  serviceName: gang
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: gang}}
  template:
    metadata: {labels: {app: gang}}
    spec:
      containers:
        - name: trainer
          image: localhost/train:test
          command: [sh, -c, "RANK=$POD_INDEX MASTER_ADDR=gang-0.gang exec python -S /workspace/train.py"]
          resources: {limits: {nvidia.com/gpu: 1}}
          env:
            - {name: NNODES, value: "2"}
            - {name: POD_INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

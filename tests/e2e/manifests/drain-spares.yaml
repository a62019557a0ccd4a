# Expected: a drain of node-1 evicts `tolerant` without waiting for its replacement, and spares `bare` and `scratch`.
apiVersion: v1
kind: Pod
metadata: {name: bare, labels: {app: bare}}
spec:
  nodeName: node-1
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: "localhost/busybox:test", command: [sleep, "9999"]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scratch}
spec:
  selector: {matchLabels: {app: scratch}}
  template:
    metadata: {labels: {app: scratch}}
    spec:
      nodeName: node-1
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "localhost/busybox:test", command: [sleep, "9999"]}]
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tolerant}
spec:
  selector: {matchLabels: {app: tolerant}}
  template:
    metadata: {labels: {app: tolerant}}
    spec:
      nodeName: node-1
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "localhost/busybox:test", command: [sleep, "9999"]}]

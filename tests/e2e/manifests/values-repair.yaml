# The repair brings the node's RDMA port up, unless the node has the file /var/lib/unrepairable.
nodes:
  drain: true
  drainBarePods: true
  drainEmptyDirs: true
  settleSeconds: 45 # time for a pod to start and be blocked before the drain evicts it
  repairJob:
    template:
      spec:
        hostNetwork: true
        containers:
          - name: repair
            image: localhost/busybox:test
            command: [sh, -c, "[ ! -e /host/unrepairable ] && ip link set eth1 up"]
            securityContext: {privileged: true}
            volumeMounts: [{name: host, mountPath: /host}]
        volumes: [{name: host, hostPath: {path: /var/lib}}]

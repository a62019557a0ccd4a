# Chart values: reset the GPUs of a drained node. Nothing may hold them, so stop DCGM and persistenced there first.
nodes:
  taint: true
  drain: true
  repairJob:
    template:
      spec:
        hostPID: true
        containers:
          - name: reset
            image: busybox
            # With a driver container, as the GPU Operator has, use: chroot /run/nvidia/driver nvidia-smi --gpu-reset
            command: [nsenter, --target=1, --mount, --, nvidia-smi, --gpu-reset]
            securityContext: {privileged: true}

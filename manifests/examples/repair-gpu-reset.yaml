# Chart values: reset the GPUs of a drained node. First apply repair-gpu-reset-rights.yaml.
# Nothing may hold the GPUs, and DaemonSets stay in a drain. So the Job pauses the GPU Operator's pods by their node
# labels, and restores those when it ends. Stop any other client yourself, such as a DCGM that runs on the host.
nodes:
  taint: true
  drain: true
  repairJob:
    template:
      spec:
        hostPID: true
        serviceAccountName: gpu-reset
        containers:
          - name: reset
            image: alpine/k8s:1.34.1 # any image with sh, kubectl and nsenter
            command:
              - sh
              - -ec
              - |
                relabel() {
                  for part in device-plugin dcgm dcgm-exporter gpu-feature-discovery dra-driver dcgm-dra dcgm-exporter-dra; do
                    label=nvidia.com/gpu.deploy.$part
                    if kubectl get nodes --selector "$label=$1" -o name | grep -qxF "node/$NODE_NAME"; then
                      kubectl label node "$NODE_NAME" --overwrite "$label=$2"
                    fi
                  done
                }
                on_host() { nsenter --target=1 --mount -- "$@"; }
                # With a driver container, nvidia-smi is in that container's root.
                root=/run/nvidia/driver
                on_host test -x $root/usr/bin/nvidia-smi || root=/

                trap 'relabel paused-for-gpu-reset true' EXIT
                trap 'exit 143' TERM
                relabel true paused-for-gpu-reset
                # The reset is refused until those pods have gone.
                for attempt in 1 2 3 4 5 6 7 8 9 10 11 12; do
                  sleep 10
                  if on_host chroot $root nvidia-smi --gpu-reset; then exit 0; fi
                done
                exit 1
            securityContext: {privileged: true}

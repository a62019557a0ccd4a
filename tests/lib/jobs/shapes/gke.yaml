# A3 nodes: the driver comes from a host folder, and a privileged native sidecar serves the NICs.
metadata: {generateName: llm-0-, labels: {batch.kubernetes.io/job-name: llm}}
spec:
  restartPolicy: Never
  initContainers:
    - {name: tcpxo-daemon, image: daemon, restartPolicy: Always, securityContext: {privileged: true}}
  containers:
    - name: trainer
      image: trainer
      env:
        - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
        - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}
      resources: {limits: {nvidia.com/gpu: "8"}, requests: {nvidia.com/gpu: "8"}}
      volumeMounts:
        - {name: libraries, mountPath: /usr/local/nvidia}
        - {name: aperture, mountPath: /dev/aperture_devices}
        - {name: shm, mountPath: /dev/shm}
        - {name: data, mountPath: /data}
  volumes:
    - {name: libraries, hostPath: {path: /home/kubernetes/bin/nvidia}}
    - {name: aperture, hostPath: {path: /dev/aperture_devices}}
    - {name: shm, emptyDir: {medium: Memory}}
    - {name: data, persistentVolumeClaim: {claimName: data}}

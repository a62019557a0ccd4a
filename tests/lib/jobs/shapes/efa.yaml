# A PyTorchJob's worker with EFA devices and huge pages, in the Guaranteed class.
metadata: {name: llm-worker-0, labels: {training.kubeflow.org/job-name: llm}}
spec:
  restartPolicy: Never
  containers:
    - name: pytorch
      image: trainer
      env:
        - {name: FI_PROVIDER, value: efa}
        - {name: NCCL_DEBUG, value: INFO}
        - {name: PET_NODE_RANK, value: "1"}
      resources:
        limits: &all {cpu: "90", memory: 1000Gi, hugepages-2Mi: 5120Mi, nvidia.com/gpu: "8", vpc.amazonaws.com/efa: "32"}
        requests: *all
      volumeMounts: [{name: shm, mountPath: /dev/shm}]
  volumes: [{name: shm, emptyDir: {medium: Memory}}]

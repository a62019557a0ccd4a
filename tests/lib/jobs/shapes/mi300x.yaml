# AMD GPUs on the host's network, as a user in the video and render groups.
metadata: {name: llm-0}
spec:
  restartPolicy: Never
  hostNetwork: true
  securityContext: {runAsUser: 1000, supplementalGroups: [44, 110]}
  containers:
    - name: trainer
      image: trainer
      env: [{name: HSA_ENABLE_IPC_MODE_LEGACY, value: "1"}]
      securityContext: {runAsGroup: 1000}
      resources: {limits: &all {amd.com/gpu: "8", rdma/hca_shared: "1"}, requests: *all}

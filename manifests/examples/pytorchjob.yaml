# The label opts these pods in; in a namespace that has opted in it is not needed. The annotations are optional too.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: llm
spec:
  nprocPerNode: "8"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod
        metadata:
          labels: {whichrank.dev/inject: enabled}
          annotations:
            whichrank.dev/environment: NCCL_IB_HCA=mlx5_0,mlx5_1 # what the image sets, which the preflight cannot see
        spec:
          containers:
            - name: pytorch
              image: your-training-image
              command: [torchrun, train.py]
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
    Worker:
      replicas: 3
      restartPolicy: Never
      template: *pod

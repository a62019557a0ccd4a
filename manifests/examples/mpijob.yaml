# The launcher has no GPU, but holds every rank's output, so it opts in too. --tag-output marks each line's rank.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: allreduce
spec:
  slotsPerWorker: 8
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        metadata:
          labels: {whichrank.dev/inject: enabled}
        spec:
          containers:
            - name: launcher
              image: your-training-image
              # Ranks start through ssh, so they get only the variables that -x passes on.
              command: [mpirun, --tag-output, -np, "16", -x, NCCL_DEBUG, python, train.py]
    Worker:
      replicas: 2
      template:
        metadata:
          labels: {whichrank.dev/inject: enabled}
        spec:
          containers:
            - name: worker
              image: your-training-image
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]

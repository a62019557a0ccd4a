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
              command: [mpirun, --tag-output, -np, "16", sh, -c, ". /tmp/rank.env; exec python train.py"]
    Worker:
      replicas: 2
      template:
        metadata:
          labels: {whichrank.dev/inject: enabled}
        spec:
          containers:
            - name: worker
              image: your-training-image
              # Ranks start through ssh, which drops the container's variables, so each reads its pod's from this file,
              # whether they are your own or those of whichrank.dev/evidence: enabled.
              # `mpirun -x` would give them the launcher's, whose paths need not exist here.
              command: [sh, -c, "export -p | grep -E ' (NCCL|TORCH)_' >/tmp/rank.env; exec /usr/sbin/sshd -De"]
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
          volumes: [{name: shm, emptyDir: {medium: Memory}}]

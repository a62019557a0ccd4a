# Expected: once its trainer has died, and it holds its GPU in `sleep`, this job is not moving, and is named as idle.
apiVersion: batch/v1
kind: Job
metadata: {name: parked}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: localhost/train:test
          command:
            - sh
            - -c
            - |
              trap 'exit 143' TERM
              FAIL_AT=15 python -S /workspace/train.py
              sleep 86400 & wait
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

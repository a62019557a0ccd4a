# Expected: this pod starts and exits 0, as it does without injection. Its image's /usr/lib64 is a link to nowhere.
apiVersion: batch/v1
kind: Job
metadata: {name: lib64-dangling}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/hostname: node-1}
      containers:
        - name: trainer
          image: localhost/lib64-dangling:test
          command: [/bin/true]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]

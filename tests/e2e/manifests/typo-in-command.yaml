# Expected: the verdict quotes the kubelet, which cannot find `pyhton`, and blames the job's configuration.
apiVersion: batch/v1
kind: Job
metadata: {name: typo}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: localhost/busybox:test
          command: [pyhton, train.py]
          resources: {limits: {nvidia.com/gpu: 1}}

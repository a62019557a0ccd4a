# Each restart of the JobSet is an attempt with a verdict of its own.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: llm
spec:
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
    - name: workers
      template:
        spec:
          completions: 4
          parallelism: 4
          backoffLimit: 0
          template:
            metadata:
              labels: {whichrank.dev/inject: enabled}
            spec:
              restartPolicy: Never
              containers:
                - name: trainer
                  image: your-training-image
                  command: [torchrun, --nnodes=4, --nproc-per-node=8, --master-addr=llm-workers-0-0.llm, train.py]
                  env:
                    - name: PET_NODE_RANK
                      valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
                  resources:
                    limits: {nvidia.com/gpu: 8}
                  volumeMounts: [{name: shm, mountPath: /dev/shm}]
              volumes: [{name: shm, emptyDir: {medium: Memory}}]

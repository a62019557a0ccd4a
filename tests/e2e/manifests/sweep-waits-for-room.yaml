# Expected: no Diagnosis and no Warning. The second trial of this sweep only waits for its turn, while the first works.
apiVersion: batch/v1
kind: Job
metadata: {name: trials}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      affinity: # as if the cluster were full
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/os, labelSelector: {matchLabels: {job-name: trials}}}
      containers:
        - name: trainer
          image: localhost/busybox:test
          command:
            - sh
            - -c
            - |
              trap 'exit 143' TERM
              n=0; while :; do echo "scored $((n += 50)) prompts"; sleep 10 & wait; done
          resources: {limits: {nvidia.com/gpu: 1}}

# Expected: the Job retries after its failed upload; the KeyError that it handled must not fail it as CodeFault.
apiVersion: batch/v1
kind: Job
metadata: {name: upload}
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [92]}}
      - {action: FailJob, onPodConditions: [{type: whichrank.dev/CodeFault}]}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: localhost/busybox:test
          command:
            - sh
            - -c
            - |
              trap 'exit 143' TERM
              echo 'INFO:embed:wrote shard 1 of 7'
              cat <<'END'
              ERROR:embed:skipping a bad record
              Traceback (most recent call last):
                File "/workspace/embed.py", line 31, in main
                  text = record["text"]
              KeyError: 'text'
              END
              for n in 2 3 4 5 6 7; do sleep 5; echo "INFO:embed:wrote shard $n of 7"; done
              echo 'upload failed: ./out.tar to s3://bucket/out.tar An error occurred (SlowDown) when calling the UploadPart operation'
              exit 1
          resources: {limits: {nvidia.com/gpu: 1}}

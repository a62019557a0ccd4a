# Expected: evicting this idle notebook is no failure. JupyterHub makes such bare pods, with restartPolicy OnFailure.
apiVersion: v1
kind: Pod
metadata: {name: jupyter-ada, labels: {component: singleuser-server}}
spec:
  restartPolicy: OnFailure
  containers:
    - name: trainer
      image: localhost/busybox:test
      command:
        - sh
        - -c
        - |
          trap 'exit 0' TERM
          echo '[I 2026-01-05 10:00:00.000 ServerApp] Jupyter Server 2.14.2 is running at:'
          cat <<'END'
          [E 2026-01-05 10:00:05.000 ServerApp] Uncaught exception GET /api/contents/x.ipynb
          Traceback (most recent call last):
            File "/workspace/embed.py", line 31, in main
              text = record["text"]
          KeyError: 'text'
          END
          while :; do echo '[I 2026-01-05 10:02:00.000 ServerApp] Saving file at /x.ipynb'; sleep 20 & wait; done
      resources: {limits: {nvidia.com/gpu: 1}}

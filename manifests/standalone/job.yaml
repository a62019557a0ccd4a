# A training Job with the preflight and the sidecar added by hand. It needs rbac.yaml and fence.yaml.
# The sidecar reads the pod's output through a hostPath, which Pod Security's baseline level forbids: there, use the
# chart, or have the job write to a file on a shared volume and give the sidecar --log=FILE in place of --pod-logs.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: whichrank-standalone
      initContainers:
        - name: whichrank-preflight
          image: localhost/whichrank:dev
          command: [/usr/bin/whichrank-preflight]
          args:
            - --termination-log=/dev/termination-log
            - --report=/var/run/whichrank/preflight.json
            - --plugin-folder=/var/run/whichrank-nccl
          # Repeat the trainer's NCCL and UCX settings here, and its devices below: they decide what is checked.
          env:
            - {name: WHICHRANK_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WHICHRANK_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext: &unprivileged
            runAsNonRoot: true
            runAsGroup: 0 # the group of the kubelet's log files
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: whichrank, mountPath: /var/run/whichrank}
            - {name: whichrank-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: whichrank-nccl, mountPath: /var/run/whichrank-nccl}
        - name: whichrank-sidecar
          image: localhost/whichrank:dev
          restartPolicy: Always # a native sidecar: it is stopped when the trainer ends
          command: [/usr/bin/whichrank-sidecar]
          args:
            - --supervise # give a pod with a grace period under 30 s --stop-within too
            - --pod-logs=/var/log/pod
            - --preflight-report=/var/run/whichrank/preflight.json
            - --dumps=/var/run/whichrank/trace_*
            - --ras=after-failure # not with hostNetwork, where another job might answer
            - --termination-log=/dev/termination-log
            - --counters=/var/run/whichrank-nccl # for a server, add --workload=service
          env:
            - {name: WHICHRANK_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WHICHRANK_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: WHICHRANK_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: WHICHRANK_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports: [{name: whichrank, containerPort: 19750}]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext: *unprivileged
          volumeMounts:
            - {name: whichrank, mountPath: /var/run/whichrank, readOnly: true}
            - {name: whichrank-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - name: pod-logs
              mountPath: /var/log/pod
              subPathExpr: $(WHICHRANK_POD_NAMESPACE)_$(WHICHRANK_POD_NAME)_$(WHICHRANK_POD_UID)
              readOnly: true
            - {name: whichrank-nccl, mountPath: /var/run/whichrank-nccl, readOnly: true}
      containers:
        - name: trainer
          image: your-training-image
          command: [python, train.py]
          env:
            # Where the dumps go that PyTorch writes by itself.
            - {name: TORCH_FR_DUMP_TEMP_FILE, value: /var/run/whichrank/trace_}
            # Counts NCCL's calls, by which the sidecar sees a stall. Leave it out if the job has another profiler.
            - {name: NCCL_PROFILER_PLUGIN, value: /var/run/whichrank-nccl/libnccl-profiler-whichrank.so}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: whichrank, mountPath: /var/run/whichrank}
            - {name: whichrank-nccl, mountPath: /var/run/whichrank-nccl}
      volumes:
        - {name: whichrank, emptyDir: {}}
        - {name: pod-logs, hostPath: {path: /var/log/pods, type: Directory}}
        - name: whichrank-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        - {name: whichrank-nccl, emptyDir: {medium: Memory}}

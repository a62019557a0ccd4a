{{- $name := include "whichrank.name" . -}}
# Below every job, so that any of them pre-empts a check.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "whichrank.clusterMetadata" (list . "check" "-check") }}
value: -1000000
preemptionPolicy: Never
---
# For `kubectl whichrank check`, idle nodes' checks and re-tests. They add the node and its GPUs.
apiVersion: v1
kind: PodTemplate
{{ include "whichrank.metadata" (list . "check" "-check") }}
template:
  metadata:
    labels:
      {{- include "whichrank.labels" (list . "check") | nindent 6 }}
      whichrank.dev/node-task: check
      whichrank.dev/inject: disabled
  spec:
    restartPolicy: Never
    priorityClassName: {{ $name }}-check
    {{- with .Values.nodes.checkRuntimeClassName }}
    runtimeClassName: {{ quote . }}
    {{- end }}
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: 2
    tolerations: [{operator: Exists}]
    # With these it has the node's RDMA devices and addresses, whichever device plugin hands those to jobs.
    hostNetwork: true
    {{- with .Values.image.pullSecrets }}
    imagePullSecrets: {{ toJson . }}
    {{- end }}
    containers:
      - name: check
        image: {{ with .Values.image.rocmTag }}{{ $.Values.image.repository }}:{{ . }}{{ else }}{{ include "whichrank.image" . }}{{ end }}
        imagePullPolicy: IfNotPresent
        command: [/usr/bin/whichrank-preflight, --mode=enforce, --skip=environment, --termination-log=/dev/termination-log]
        env:
          - {name: WHICHRANK_CONFIG, value: {{ omit .Values.preflight "networkSeconds" | toJson | quote }}}
        securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}

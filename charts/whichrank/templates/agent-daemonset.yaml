{{- $name := include "whichrank.name" . -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "whichrank.metadata" (list . "agent" "-agent") }}
spec:
  selector:
    matchLabels:
      {{- include "whichrank.selector" (list . "agent") | nindent 6 }}
  updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}
  template:
    metadata:
      labels:
        {{- include "whichrank.labels" (list . "agent") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}-agent
      enableServiceLinks: false
      # To read the stacks of a pod that asks for its own, and to see whose process an Xid names.
      hostPID: true
      {{- include "whichrank.placement" (list . .Values.agent) | nindent 6 }}
      containers:
        - name: agent
          image: {{ include "whichrank.image" . }}
          imagePullPolicy: IfNotPresent
          command:
            - /usr/bin/whichrank-agent
            - --root=/host
            - --secret={{ $name }}-agent-tls
            - --operator={{ $name }}.{{ .Release.Namespace }}.svc
            - --report-seconds={{ int .Values.agent.reportSeconds }}
            - --driver-grace-seconds={{ int .Values.agent.driverGraceSeconds }}
            - --memory-limit=$(MEMORY_LIMIT)
          env:
            - {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            - {name: WHICHRANK_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: WHICHRANK_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: WHICHRANK_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WHICHRANK_TOKEN_FILE, value: /var/run/secrets/whichrank.dev/token}
          ports:
            - {name: pods, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          {{- include "whichrank.probes" . | nindent 10 }}
          resources: {{ toJson .Values.agent.resources }}
          # PCI configuration space and namespaces need CAP_SYS_ADMIN; /dev/kmsg and RDMA need devices.
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            # The whole root, since a mount of /var/lib/dkms fails where there is none. Propagation lets a driver
            # container's mounts go when the host unmounts them.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/whichrank.dev, readOnly: true}
      volumes:
        - {name: host, hostPath: {path: /}}
        - {name: pod-logs, hostPath: {path: {{ .Values.agent.podLogs | quote }}}}
        - {name: token, projected: {sources: [{serviceAccountToken: {audience: whichrank.dev, path: token}}]}}

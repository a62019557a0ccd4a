apiVersion: apps/v1
kind: Deployment
{{ include "whichrank.metadata" (list . "operator" "") }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "whichrank.selector" (list . "operator") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "whichrank.labels" (list . "operator") | nindent 8 }}
      annotations:
        checksum/settings: {{ include "whichrank.settings" . | sha256sum }}
    spec:
      serviceAccountName: {{ include "whichrank.name" . }}
      enableServiceLinks: false
      {{- include "whichrank.placement" (list . .Values.operator) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "whichrank.selector" (list . "operator") | nindent 14 }}
      containers:
        - name: operator
          image: {{ include "whichrank.image" . }}
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/whichrank-operator, --settings=/etc/whichrank/settings.json]
          env:
            - {name: WHICHRANK_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WHICHRANK_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: WHICHRANK_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with (.Values.notify).secretName }}
            - {name: WHICHRANK_NOTIFY_SECRET, value: {{ quote . }}}
            # Optional, so that a lost Secret costs the notifications and not the operator.
            - name: WHICHRANK_NOTIFY_URL
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ $.Values.notify.secretKey | default "url" | quote }}, optional: true}}
            - name: WHICHRANK_NOTIFY_CA
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: ca.crt, optional: true}}
            {{- end }}
          ports:
            - {name: pods, containerPort: 8443}
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          {{- include "whichrank.probes" . | nindent 10 }}
          # The API server may call for a moment more, and a refused call means a pod without protection.
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          resources: {{ toJson .Values.operator.resources }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/whichrank, readOnly: true}
      volumes:
        - {name: settings, configMap: {name: {{ include "whichrank.name" . }}}}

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
        # In the pod, not in a ConfigMap: a replica keeps the settings that came with its image, so it injects only an
        # image that it runs itself, and a rollback restores both at once.
        whichrank.dev/settings: {{ include "whichrank.settings" . | quote }}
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
      {{- with .Values.image.rocmTag }}
      # No replica starts, and so none injects this image, until it has been seen to run.
      initContainers:
        - name: rocm-image
          image: {{ $.Values.image.repository }}:{{ . }}
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/whichrank-preflight, --version]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $.Values.operator.resources }}
          {{- include "whichrank.unprivileged" $ | nindent 10 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "whichrank.image" . }}
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/whichrank-operator, --settings=/etc/whichrank/settings.json]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: WHICHRANK_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WHICHRANK_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: WHICHRANK_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WHICHRANK_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: WHICHRANK_TOKEN_FILE, value: /var/run/secrets/whichrank.dev/token}
            {{- with (.Values.notify).secretName }}
            # Optional, so that a lost Secret costs the notifications and not the operator.
            {{- $secret := . }}
            {{- with hasKey $.Values.notify "secretKey" | ternary $.Values.notify.secretKey "url" }}
            - {name: WHICHRANK_NOTIFY_SECRET, value: {{ quote $secret }}}
            - name: WHICHRANK_NOTIFY_URL
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ quote . }}, optional: true}}
            {{- end }}
            {{- range $name, $_ := $.Values.notify.destinations }}
            - name: WHICHRANK_NOTIFY_URL_{{ upper $name | replace "-" "_" }}
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ quote $name }}, optional: true}}
            {{- end }}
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
          {{- include "whichrank.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/whichrank, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/whichrank.dev, readOnly: true}
      volumes:
        - {name: token, projected: {sources: [{serviceAccountToken: {audience: whichrank.dev, path: token}}]}}
        - name: settings
          downwardAPI: {items: [{path: settings.json, fieldRef: {fieldPath: "metadata.annotations['whichrank.dev/settings']"}}]}

{{- with (.Values.fabric).schedule }}
{{- $name := include "whichrank.name" $ -}}
apiVersion: batch/v1
kind: CronJob
{{ include "whichrank.metadata" (list $ "fabric" "") }}
spec:
  schedule: {{ quote . }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            {{- include "whichrank.labels" (list $ "fabric") | nindent 12 }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          enableServiceLinks: false
          {{- include "whichrank.placement" (list $ $.Values.operator) | nindent 10 }}
          containers:
            - name: fabric
              image: {{ include "whichrank.image" $ }}
              imagePullPolicy: IfNotPresent
              command: [/usr/bin/whichrank-fabric, --events, --release={{ $name }}{{ with $.Values.fabric.switchLabel }}, {{ print "--switch-label=" . | quote }}{{ end }}]
              env:
                - {name: WHICHRANK_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                - {name: WHICHRANK_TOKEN_FILE, value: /var/run/secrets/whichrank.dev/token}
              resources: {{ toJson $.Values.operator.resources }}
              {{- include "whichrank.unprivileged" $ | nindent 14 }}
              volumeMounts: [{name: token, mountPath: /var/run/secrets/whichrank.dev, readOnly: true}]
          volumes:
            - {name: token, projected: {sources: [{serviceAccountToken: {audience: whichrank.dev, path: token}}]}}
{{- end }}

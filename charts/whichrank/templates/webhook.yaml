{{- $name := include "whichrank.name" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "whichrank.clusterMetadata" (list . "operator" "") }}
  {{- if .Values.certificates.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  # Selectors cannot say "or", so one is for namespaces that opt in and one for pods.
  {{- range $by := list "namespace" "pod" }}
  - name: by-{{ $by }}.whichrank.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace }}, port: 9443, path: /inject}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ $.Release.Namespace }}]}
        - {key: whichrank.dev/inject, operator: {{ eq $by "namespace" | ternary "In" "NotIn" }}, values: [enabled]}
    objectSelector:
      matchExpressions:
        {{- if eq $by "namespace" }}
        - {key: whichrank.dev/inject, operator: NotIn, values: [disabled]}
        {{- else }}
        - {key: whichrank.dev/inject, operator: In, values: [enabled]}
        {{- end }}
    # The operator's dry runs must be judged as they are.
    matchConditions:
      - name: not-by-the-operator
        expression: request.userInfo.username != '{{ include "whichrank.operatorUser" $ }}'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
  {{- end }}

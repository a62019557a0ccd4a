{{- $name := include "whichrank.name" . }}
{{- if not .Values.certificates.certManager }}
# Empty: the operator fills them. Made here so that it needs no right to create Secrets, and uninstalling removes them.
{{- range list "-authority" "-tls" "-agent-tls" }}
---
apiVersion: v1
kind: Secret
{{ include "whichrank.metadata" (list $ "operator" .) }}
{{- end }}
{{- else }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "whichrank.metadata" (list . "operator" "-root") }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "whichrank.metadata" (list . "operator" "-authority") }}
spec:
  isCA: true
  commonName: whichrank authority
  duration: 87600h
  secretName: {{ $name }}-authority
  # Running pods trust this key, and cannot be given another.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "whichrank.metadata" (list . "operator" "") }}
spec: {ca: {secretName: {{ $name }}-authority}}
{{- range list "" "-agent" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "whichrank.metadata" (list $ "operator" .) }}
spec:
  dnsNames: [{{ $name }}{{ . }}.{{ $.Release.Namespace }}.svc]
  duration: {{ int $.Values.certificates.lifetimeSeconds }}s
  secretName: {{ $name }}{{ . }}-tls
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {name: {{ $name }}}
{{- end }}
{{- end }}

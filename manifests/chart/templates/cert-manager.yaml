{{- if eq .Values.certificate.mode "cert-manager" }}
{{- $name := include "gpuwarden.name" . }}
{{- if not .Values.certificate.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gpuwarden.metadata" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
---
# A long-lived CA of its own, so that renewing the leaf never changes caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gpuwarden.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: gpuwarden CA
  duration: 87600h
  secretName: {{ $name }}-ca
  # With the same key, a renewed CA still vouches for the leaf in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gpuwarden.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gpuwarden.metadata" (list . "") | nindent 2 }}
spec:
  dnsNames: [{{ include "gpuwarden.host" . }}]
  duration: 8760h
  secretName: {{ include "gpuwarden.secret" . }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ .Values.certificate.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}

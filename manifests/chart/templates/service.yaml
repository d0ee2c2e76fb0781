apiVersion: v1
kind: Service
metadata:
  {{- include "gpuwarden.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "gpuwarden.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
    {{- if .Values.metrics.enabled }}
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
    {{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gpuwarden.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gpuwarden.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.port }}}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
    {{- if .Values.metrics.enabled }}
    - ports: [{port: {{ .Values.metrics.port }}}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
    {{- end }}
{{- end }}

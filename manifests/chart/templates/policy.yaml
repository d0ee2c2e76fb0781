apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gpuwarden.metadata" (list . "-policy") | nindent 2 }}
    gpuwarden.io/policy: "true"
{{- with .Values.policies }}
data:
  {{- range $name, $file := . }}
  {{ regexMatch "(?i)[.](ya?ml|json)$" $name | ternary $name (printf "%s.yaml" $name) | quote }}:
    {{- kindIs "string" $file | ternary $file (toYaml $file) | toYaml | nindent 4 }}
  {{- end }}
{{- end }}

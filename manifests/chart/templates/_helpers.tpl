{{- define "gpuwarden.name" -}}
{{- ternary .Release.Name (printf "%s-gpuwarden" .Release.Name) (contains "gpuwarden" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "gpuwarden.selector" -}}
app.kubernetes.io/name: gpuwarden
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "gpuwarden.labels" -}}
app.kubernetes.io/name: gpuwarden
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Takes (list ROOT SUFFIX). */}}
{{- define "gpuwarden.metadata" -}}
{{- $root := first . -}}
name: {{ include "gpuwarden.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "gpuwarden.labels" $root | nindent 2 }}
{{- end -}}

{{- define "gpuwarden.host" -}}
{{ include "gpuwarden.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "gpuwarden.secret" -}}
{{- if eq .Values.certificate.mode "secret" -}}
{{ required "certificate.mode=secret needs certificate.secretName" .Values.certificate.secretName }}
{{- else -}}
{{ include "gpuwarden.name" . }}-{{ ternary "tls" "issued-tls" (eq .Values.certificate.mode "self-managed") }}
{{- end -}}
{{- end -}}

{{- define "gpuwarden.hasConditions" -}}
{{- $minor := (.Files.Get "files/admission.json" | fromJson).firstMinorWithConditions | int -}}
{{- if ge (semver .Capabilities.KubeVersion.Version).Minor $minor }}true{{ end -}}
{{- end -}}

{{/*
The image to run. A published chart names its own image, with the digest, in an annotation. As a default value, that
digest would outlive an upgrade with --reuse-values, and would win over a tag or a build of the user's own.
*/}}
{{- define "gpuwarden.image" -}}
{{- $image := .Values.image -}}
{{- $published := index .Chart.Annotations "gpuwarden.io/image" | default "" -}}
{{- $name := printf "%s:%v" $image.repository ($image.tag | default .Chart.AppVersion) -}}
{{- if $image.digest -}}
{{- $name = printf "%s@%s" $image.repository $image.digest -}}
{{- else if and (not $image.tag) (hasPrefix (printf "%s@" $image.repository) $published) -}}
{{- $name = $published -}}
{{- end -}}
{{- if not (regexMatch "^([^/@]+/)?[^:@]+(:[^:@/]+)?(@[^:@/]+:[^:@/]+)?$" $name) -}}
{{- fail (printf "%s is no image's name; give image.repository without a tag or a digest, and those as image.tag and image.digest" $name) -}}
{{- end -}}
{{ $name }}
{{- end -}}

{{/* What the webhook's container and the audit's have in common. */}}
{{- define "gpuwarden.container" -}}
image: {{ include "gpuwarden.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{- define "gpuwarden.pod" -}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list ROOT SUFFIX KIND): binds the role of that name to the account of that name. */}}
{{- define "gpuwarden.binding" -}}
{{- $root := first . -}}
{{- $name := printf "%s%s" (include "gpuwarden.name" $root) (index . 1) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ last . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq (last .) "Role" }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "gpuwarden.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end -}}

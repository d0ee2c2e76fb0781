{{- /* The value is absent under --reuse-values from a release that did not have it. */ -}}
{{- if (.Values.tenantView).enabled }}
{{- $name := printf "%s-tenant-view" (include "gpuwarden.name" .) }}
# What `gpuwarden why` needs of nodes and queues. Pods, events, PersistentVolumes and Kueue's Workloads are left out,
# since they may hold other tenants' secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpuwarden.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, devicetaintrules], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays, nodeclaims], verbs: [list]}
  - {apiGroups: [cloud.google.com], resources: [computeclasses], verbs: [list]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, admissionchecks]
    verbs: [list]
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get, list]}
{{- with .Values.tenantView.groups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpuwarden.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}

# enforce, or a trial: warn or audit. In a trial nothing is refused or changed, and every entry fails open.
enforcement: enforce

# Policy and inventory files, by name: --set-file policies.cluster=policy.yaml. Text or an object.
# Replicas pick up a change without a restart.
policies: {}

# Follow Nodes and Namespaces, for no-node-fits, the cluster's own model labels and namespaceSelector.
watchCluster: true

image:
  repository: gpuwarden
  tag: ""   # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

certificate:
  mode: self-managed   # or cert-manager, or secret
  secretName: ""       # required for secret: one of type kubernetes.io/tls
  caBundle: ""         # required for secret: the CA, as PEM
  issuerRef: {}        # for cert-manager: an issuer of yours, in place of a CA of the chart's own

webhook:
  # Left out besides our own namespace, kube-system, and those of the GPU stack and the network.
  excludeNamespaces: []
  # Further terms of the namespaceSelector, such as those that AKS adds.
  namespaceExpressions: []
  annotations: {}
  # Admit even GPU pods while the webhook is down.
  failOpen: false
  # While it is down, also refuse pods that may reach a GPU without asking for one.
  closeSideDoors: false

replicas: 2
workers: 1
host: 0.0.0.0   # "::" in an IPv6 cluster
# Private GKE clusters reach pods only on 443 and 10250. With hostNetwork the kubelet has 10250.
port: 10250
hostNetwork: false
service:
  port: 443

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 512Mi}
# Default: a class of the chart's own, above every workload and below the system's.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podDisruptionBudget:
  enabled: true
autoscaling:
  enabled: false
  maxReplicas: 6
  averageCpu: 600m   # of each replica; a worker can use one core
networkPolicy:
  enabled: false
  webhookFrom: []   # NetworkPolicy peers; empty is anyone, as the API server often has no pod address
  metricsFrom: []

metrics:
  enabled: true
  port: 9090
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# Runs `gpuwarden audit` on a schedule. The report is the Job's log.
audit:
  enabled: false
  schedule: "0 6 * * *"
  format: text
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

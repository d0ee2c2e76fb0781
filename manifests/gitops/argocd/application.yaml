# Put in your own repositories, and commit gpuwarden-values.yaml at the path below.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: gpuwarden
  namespace: argocd
  # Deleting the Application then removes the webhook too.
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: gpuwarden
  sources:
    - repoURL: https://git.example.com/platform/gpuwarden.git
      targetRevision: v0.3.0
      path: manifests/chart
      helm:
        releaseName: gpuwarden
        valueFiles: [$values/gpuwarden/gpuwarden-values.yaml]
    - repoURL: https://git.example.com/platform/clusters.git
      targetRevision: main
      ref: values
  # The replicas fill in caBundle.
  ignoreDifferences:
    - group: admissionregistration.k8s.io
      kind: MutatingWebhookConfiguration
      name: gpuwarden
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
    - group: admissionregistration.k8s.io
      kind: ValidatingWebhookConfiguration
      name: gpuwarden
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
      # Without it caBundle is ignored when comparing, but not when applying.
      - RespectIgnoreDifferences=true
      # A client-side apply copies the policies into an annotation, which holds only 256 KiB.
      - ServerSideApply=true

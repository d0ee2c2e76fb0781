# What the API server sends to the webhook. `gpuwarden registration`, the sandbox and the chart all
# read this one definition; scripts/generate copies it, filled in, into the chart.
#
# An expression may use those above it as @NAME@. @RESOURCES@ is a pattern of all accelerator names,
# and @EVERY_POD@ is true when a policy switches on hide-unrequested-gpus.
expressions:
  CONTAINERS: >-
    [has(object.spec.containers) && object.spec.containers != null ? object.spec.containers : [],
    has(object.spec.initContainers) ? object.spec.initContainers : []]
  AMOUNTS: >-
    [has(c.resources) && has(c.resources.limits) ? c.resources.limits : {},
    has(c.resources) && has(c.resources.requests) ? c.resources.requests : {}]
  ASKS_FOR_GPU: >-
    @CONTAINERS@.exists(cs, cs.exists(c, @AMOUNTS@.exists(m,
    m.exists(k, k.contains('/') && string(m[k]) != '0' && k.matches('^(@RESOURCES@)$')))))
  AIMS_AT_NODES: >-
    (has(object.spec.nodeName) || has(object.spec.nodeSelector)
    || has(object.spec.affinity) && has(object.spec.affinity.nodeAffinity)
    || has(object.spec.tolerations) && object.spec.tolerations.exists(t,
    has(t.key) && !t.key.startsWith('node.kubernetes.io/')))
  # A misspelt name, a share by annotation, a claim, or a way around the scheduler.
  MAY_REACH_GPU: >-
    (@EVERY_POD@ || has(object.spec.resourceClaims)
    || has(object.metadata.annotations) && object.metadata.annotations.exists(k,
    k.matches('^(gpu-fraction.*|gpu-memory|(nvidia[.])?cdi[.]k8s[.]io(/.*)?|devices[.]gke[.]io/.*|@RESOURCES@)$'))
    || has(object.spec.volumes) && object.spec.volumes.exists(v,
    has(v.hostPath) && has(v.hostPath.path) && v.hostPath.path.matches('^[/.]*(dev[/.]*(nvidia.*)?)?$'))
    || @CONTAINERS@.exists(cs, cs.exists(c,
    @AMOUNTS@.exists(m, m.exists(k, !(k in ['cpu', 'memory', 'ephemeral-storage'])
    && !k.startsWith('hugepages-') && (string(m[k]) != '0' || !k.contains('/'))))
    || has(c.env) && c.env.exists(e, e.name == 'NVIDIA_VISIBLE_DEVICES')
    || has(c.volumeMounts) && c.volumeMounts.exists(m, m.mountPath.contains('nvidia-container-devices'))
    || has(c.securityContext) && (has(c.securityContext.privileged) && c.securityContext.privileged
    || has(c.securityContext.capabilities) && has(c.securityContext.capabilities.add)
    && c.securityContext.capabilities.add.exists(a, a.matches('(?i)SYS_ADMIN|^(CAP_)?ALL$')))
    && @AIMS_AT_NODES@)))

entries:
  # With the webhook down, these pods are refused and their controllers retry.
  - name: pods
    phases: [mutate, validate]
    failurePolicy: Fail
    timeoutSeconds: 5
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    condition: "@ASKS_FOR_GPU@"
    # Where there are no matchConditions, this one takes every pod, and fails open.
  - name: other-pods
    phases: [mutate, validate]
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    condition: "!@ASKS_FOR_GPU@ && @MAY_REACH_GPU@"
    needsConditions: true
  # Judged and never patched. The rules for each kind of workload are added to these.
  - name: workloads
    phases: [mutate, validate]
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1, v1beta1, v1beta2]
        operations: [CREATE, UPDATE]
        resources: [resourceclaims, resourceclaimtemplates]
  # Lets a bare Pod that we patched be applied again.
  - name: reapply
    phases: [mutate]
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]
    condition: "object.spec != oldObject.spec && (@ASKS_FOR_GPU@ || @MAY_REACH_GPU@)"
  # The policy's own ConfigMap lies in our namespace, which the other entries leave out.
  - name: policy
    phases: [validate]
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
    objectSelector: {matchExpressions: [{key: gpuwarden.io/policy, operator: Exists}]}

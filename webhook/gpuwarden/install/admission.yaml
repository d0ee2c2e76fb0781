# What the API server sends to the webhook. `gpuwarden registration`, the sandbox and the chart all
# read this one definition; scripts/generate copies it, filled in, into the chart.
#
# An expression may use those above it as @NAME@, and these, which the code fills in:
#   @RESOURCES@     a pattern of all accelerator names
#   @PATTERN_SIZE@  the length of that pattern
#   @RULES_NEED@    the match conditions of the rules that are on by default, joined with ||
#   @SWITCHED_ON@   those of the rules that a policy switches on, each followed by ||
#   @QUEUE_USERS@   the policy's queueControllers, as a list
#   @TEMPLATES@, @SHOWS_ITS_GPUS@   the table of kinds, from template_paths.py
#
# The API server gives up on a condition at a cost of 1,000,000, and a fail-open entry then admits the pod unseen.
# So nothing is walked until it has been measured, and a pod that is too large to test is sent. A rule whose
# condition walks a further list needs a limit in SMALL_ENOUGH. Matching a name costs up to
# (its length + 10) * (the pattern's length) / 40.
expressions:
  CONTAINERS: >-
    [has(object.spec.containers) && object.spec.containers != null ? object.spec.containers : [],
    has(object.spec.initContainers) ? object.spec.initContainers : []]
  AMOUNTS: >-
    [has(c.resources) && has(c.resources.limits) ? c.resources.limits : {},
    has(c.resources) && has(c.resources.requests) ? c.resources.requests : {}]
  EACH_CONTAINER: >-
    ((has(object.spec.containers) && object.spec.containers != null ? object.spec.containers : [])
    + (has(object.spec.initContainers) ? object.spec.initContainers : []))
  ANNOTATIONS: "(has(object.metadata.annotations) ? object.metadata.annotations : {})"
  # Whether the annotation `k` could be a request for a resource. Only such keys are matched against the pattern.
  READS_AS_REQUEST: >-
    (k.contains('/') && size(object.metadata.annotations[k]) <= 64
    && object.metadata.annotations[k].matches('^ *[-+.0-9]'))
  MOUNTS: "(has(c.volumeMounts) ? c.volumeMounts : [])"
  CAPABILITIES: >-
    (has(c.securityContext) && has(c.securityContext.capabilities) && has(c.securityContext.capabilities.add)
    ? c.securityContext.capabilities.add : [])
  # Whether ASKS_FOR_GPU is safe to test.
  FEW_RESOURCES: >-
    (size(@EACH_CONTAINER@) <= 200
    && @EACH_CONTAINER@.map(c, @AMOUNTS@.map(m, size(m)).sum()).sum() <= 1000
    && @EACH_CONTAINER@.map(c, @AMOUNTS@.map(m, m.map(k, k == 'cpu' || k == 'memory' ? 0 : size(k) + 10).sum()).sum()).sum()
    * @PATTERN_SIZE@ <= 6000000)
  # Whether the rules' conditions are safe to test, given FEW_RESOURCES.
  SMALL_ENOUGH: >-
    (size(@ANNOTATIONS@) <= 500
    && @ANNOTATIONS@.map(k, (size(k) + 10) * (@READS_AS_REQUEST@ ? @PATTERN_SIZE@ + 400 : 300)).sum() <= 8000000
    && (!has(object.spec.volumes) || size(object.spec.volumes) <= 500
    && object.spec.volumes.map(v, has(v.hostPath) && has(v.hostPath.path) ? size(v.hostPath.path) : 0).sum() <= 20000)
    && (!has(object.spec.tolerations) || size(object.spec.tolerations) * (size(@EACH_CONTAINER@) + 1) <= 1500
    && object.spec.tolerations.all(t, !has(t.key) || size(t.key) <= 317))
    && @EACH_CONTAINER@.map(c, has(c.env) ? size(c.env) : 0).sum() <= 6000
    && @EACH_CONTAINER@.map(c, has(c.image) ? size(c.image) : 0).sum() <= 20000
    && @EACH_CONTAINER@.map(c, size(@MOUNTS@)).sum() <= 1500
    && @EACH_CONTAINER@.map(c, @MOUNTS@.map(m, size(m.mountPath)).sum()).sum() <= 100000
    && @EACH_CONTAINER@.map(c, size(@CAPABILITIES@)).sum() <= 500
    && @EACH_CONTAINER@.all(c, @CAPABILITIES@.all(a, size(a) <= 40)))
  # The commonest GPU, found with no pattern and no walk over resources.
  ASKS_FOR_NVIDIA_GPU: >-
    (size(@EACH_CONTAINER@) <= 5000 && @EACH_CONTAINER@.exists(c, has(c.resources) && has(c.resources.limits)
    && 'nvidia.com/gpu' in c.resources.limits && string(c.resources.limits['nvidia.com/gpu']) != '0'))
  ASKS_FOR_GPU: >-
    @CONTAINERS@.exists(cs, cs.exists(c, @AMOUNTS@.exists(m,
    m.exists(k, k.contains('/') && string(m[k]) != '0' && k.matches('^(@RESOURCES@)$')))))
  AIMS_AT_NODES: >-
    (has(object.spec.nodeName) || has(object.spec.nodeSelector)
    || has(object.spec.affinity) && has(object.spec.affinity.nodeAffinity)
    || has(object.spec.tolerations) && object.spec.tolerations.exists(t,
    has(t.key) && !t.key.startsWith('node.kubernetes.io/')))
  # A misspelt name, a share by annotation, a claim, or a way around the scheduler.
  MAY_REACH_GPU: (@SWITCHED_ON@@RULES_NEED@)
  # A comparison is charged by the keys at its top level, so it is cheap however much lies below them.
  SPEC_CHANGED: object.spec != oldObject.spec
  METADATA_CHANGED: >-
    (@ANNOTATIONS@ != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})
    || (has(object.metadata.labels) ? object.metadata.labels : {})
    != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})
    || has(object.metadata.ownerReferences) && (!has(oldObject.metadata.ownerReferences)
    || object.metadata.ownerReferences != oldObject.metadata.ownerReferences))
  # Its owner lets go of a pod that has yet to start, which a default label may have taken out of its selector.
  RELEASED: >-
    has(oldObject.metadata.ownerReferences) && !has(object.metadata.ownerReferences)
    && has(oldObject.status.phase) && oldObject.status.phase == 'Pending'
  # Whether the sender must work while we are down: anything in kube-system, which is no tenant's, and Kueue.
  NEVER_WAITS: >-
    (request.userInfo.username == 'system:kube-controller-manager'
    || request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
    || @QUEUE_USERS@.exists(glob, !glob.contains('*') ? request.userInfo.username == glob
    : request.userInfo.username.startsWith(glob.split('*')[0])
    && request.userInfo.username.endsWith(glob.split('*')[size(glob.split('*')) - 1])))
  # Whether `c` is a container that asks for a GPU. In a custom resource, a field may be null or of any type.
  HOLDS_GPU: >-
    (has(c.resources) && @AMOUNTS@.exists(m, type(m) == map && (size(m) > 100
    || m.exists(k, k.contains('/') && !(m[k] in [dyn(0), dyn('0')]) && k.matches('^(@RESOURCES@)$')))))
  # Whether the pod spec `s` asks for a GPU or has a claim. An operator's may hold a container in any field, as
  # KServe's `model` does. `quantity` is Spark's number of GPUs.
  SPEC_HOLDS_GPU: >-
    (type(s) == map && (has(s.resourceClaims) || has(s.quantity)
    || has(s.containerSet) && has(s.containerSet.containers) && type(s.containerSet.containers) == list
    && s.containerSet.containers.exists(c, @HOLDS_GPU@)
    || s.exists(field, type(s[field]) == list
    ? field in ['containers', 'initContainers', 'sidecars'] && (size(s[field]) > 200 || s[field].exists(c, @HOLDS_GPU@))
    : [s[field]].exists(c, @HOLDS_GPU@))))

entries:
  # Pods that ask for a GPU. With the webhook down they are refused, and their controllers retry.
  # Where there are no matchConditions, this entry takes every pod, and fails open.
  - name: pods
    phases: [mutate, validate]
    failurePolicy: Fail
    timeoutSeconds: 5
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    condition: "@FEW_RESOURCES@ ? @ASKS_FOR_GPU@ : @ASKS_FOR_NVIDIA_GPU@"
  # Other pods that a rule needs, and those too large to test.
  - name: other-pods
    phases: [mutate, validate]
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    condition: "@FEW_RESOURCES@ ? !@ASKS_FOR_GPU@ && (!@SMALL_ENOUGH@ || @MAY_REACH_GPU@) : !@ASKS_FOR_NVIDIA_GPU@"
    needsConditions: true
    closedBy: closeSideDoors
  # Patched only if Kueue reads their templates. Each kind of workload, and each other kind that a rule judges, is added.
  - name: workloads
    phases: [mutate, validate]
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
    takesWorkloads: true
  # Lets a bare Pod that we patched be applied again, and judges what an update adds to a pod.
  - name: reapply
    phases: [mutate, validate]
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/resize]}]
    # A rule that is switched on may want every pod, but not each change to every pod's metadata.
    condition: >-
      (@SPEC_CHANGED@ || @METADATA_CHANGED@ || @RELEASED@)
      && (!@FEW_RESOURCES@ || @ASKS_FOR_GPU@ || !@SMALL_ENOUGH@ || @RULES_NEED@
      || @SPEC_CHANGED@ && (@SWITCHED_ON@false))
  # The policy's own ConfigMap lies in our namespace, which the other entries leave out.
  - name: policy
    phases: [validate]
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
    objectSelector: {matchExpressions: [{key: gpuwarden.io/policy, operator: Exists}]}
  # New GPU workloads, and changes to their templates. `workloads` has them too, so this is registered only to fail closed.
  - name: gpu-workloads
    phases: [validate]
    failurePolicy: Ignore
    closedBy: closeWorkloads
    onlyIfClosed: true
    timeoutSeconds: 5
    rules: []
    takesWorkloads: true
    # A list of one item, with `exists`, gives that item a name.
    condition: >-
      !@NEVER_WAITS@ && [[object, oldObject].map(o, @TEMPLATES@)].exists(versions,
      (request.operation == 'CREATE' || versions[0] != versions[1])
      && (!(@SHOWS_ITS_GPUS@) || versions[0].exists(path, size(path) > 500 || path.exists(templates,
      templates.exists(t, [has(t.spec) ? t.spec : t].exists(s, @SPEC_HOLDS_GPU@))))))

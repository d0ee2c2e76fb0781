# Every field of format gpuwarden.io/v1. Never edit this: later releases must read it as it is.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: all, labels: {a: b}, annotations: {a: b}}
spec:
  priority: 3
  enforcement: enforce
  match:
    namespaces: ["ml-*"]
    excludeNamespaces: [ml-ops]
    namespaceSelector: {matchLabels: {tier: dev}}
    podSelector: {matchExpressions: [{key: skip, operator: NotIn, values: ["yes"]}]}
  rules:
    shared-memory: off
    request-without-limit: fix
    max-gpus: {mode: deny, perContainer: 2, perPod: 4}
    max-containers: {max: 3}
    mgpu-container-count: {max: 4}
    accelerator-affinity: {nodeLabel: card, default: [x9]}
    accelerator-allowed: {nodeLabel: card, models: [x9]}
    runtime-class: {name: nvidia}
    gpu-toleration: {keys: [sku]}
    gpu-bypass: {mode: audit, exemptNamespaces: [a]}
    hide-unrequested-gpus: {mode: warn, exemptNamespaces: [a]}
  exemptions:
    - rules: [max-gpus]
      namespaces: [ml-a]
      names: [big]
      serviceAccounts: [default]
      images: [i]
      podSelector: {}
      reason: r
      expires: 2031-03-31
  resources: [a.io/npu, {name: a.io/mem, unit: MiB, vendor: a, taint: a.io/npu}]
  deviceClasses: [cards]
  workloads:
    - {group: a.io, kind: K, resource: ks, templates: [spec.t], podSpecs: [spec.p], containers: [c], resources: [spec.r], gpuFields: [spec.g]}
  models: [{name: x9, memory: 96, vendor: nvidia, labels: {card: [big]}}]
---
apiVersion: gpuwarden.io/v1
kind: GPUInventory
metadata: {name: all}
spec:
  pools:
    - name: p
      labels: {card: big}
      taints: [{key: sku, value: gpu, effect: NoSchedule}]
      allocatable: {nvidia.com/gpu: 8, memory: 1Ti}
      sharing: {strategy: mps, replicas: 2, failRequestsGreaterThanOne: false, resources: [nvidia.com/gpu]}
      gpuModel: x9
      migProfile: ""
      partial: false
      nodes: [{name: n1, labels: {zone: a}, allocatable: {memory: 2Ti}}]
---
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata: {name: all}
spec:
  policies: [files.yaml]
  nodes: ""
  cases:
    - name: the exemption holds
      namespace: ml-a
      namespaceLabels: {tier: dev}
      today: 2031-03-31
      file: ""
      object: &big
        apiVersion: v1
        kind: Pod
        metadata: {name: big}
        spec: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 8}}}]}
      expect:
        verdict: allow
        unchanged: false
        rules: {accelerator-affinity: fix, gpu-toleration: fix, runtime-class: fix, shared-gpu-count: warn}
        result: {spec: {runtimeClassName: nvidia, tolerations: [{key: sku}]}}
    - {name: the cap holds, namespace: ml-b, namespaceLabels: {tier: dev}, object: *big, expect: {verdict: deny}}

# The annotations of ours that stay on workloads: those that authors write, and the one that the webhook leaves.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: annotations}
spec:
  rules:
    set-defaults: {labelsFromNamespace: [cost-centre]}
---
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata: {name: annotations}
spec:
  policies: [annotations.yaml]
  cases:
    - name: a model is chosen
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: a, annotations: {gpuwarden.io/accelerator: nvidia-tesla-t4}}
        spec: &one-gpu
          containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect: {rules: {accelerator-affinity: fix}}
    - name: that model has too little memory
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: b
          annotations: {gpuwarden.io/accelerator: nvidia-tesla-t4, gpuwarden.io/min-gpu-memory: 40Gi}
        spec: *one-gpu
      expect: {verdict: deny}
    - name: a warning is accepted
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: c, annotations: {gpuwarden.io/silence: shared-memory}}
        spec:
          containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 4}}}]
      expect: {rules: {shared-memory: audit}}
    - name: a label that is in no selector is replaced on a service's pod
      namespaceLabels: {cost-centre: "41"}
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: d
          labels: {cost-centre: "7"}
          annotations: {gpuwarden.io/may-relabel: cost-centre}
          ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: d, uid: "1", controller: true}]
        spec: *one-gpu
      expect:
        result: {metadata: {labels: {cost-centre: "41"}}}

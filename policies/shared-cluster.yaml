# yaml-language-server: $schema=../docs/schema.json
#
# A cluster that several teams share: a floor for everyone, and a layer for each team above it.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: everyone
spec:
  rules:
    max-gpus: {perContainer: 2, perPod: 2}
    # Pods that name no model are kept to these, which leaves the large cards free.
    accelerator-allowed:
      models: [nvidia-tesla-t4, nvidia-l4]
---
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: research
spec:
  priority: 10
  match:
    namespaces: ["research-*"]
  rules:
    # Only what is named here changes; the rest of the floor still holds.
    max-gpus: {perContainer: 4, perPod: 4}
    accelerator-allowed: off
  exemptions:
    - rules: [max-gpus]
      namespaces: [research-llm]
      names: ["pretrain-*"]
      reason: pre-training needs whole nodes
      expires: 2031-03-31   # the last day that it holds, UTC
---
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: notebooks
spec:
  priority: 20
  match:
    podSelector:
      matchExpressions:
        - {key: notebook-name, operator: Exists}
  rules:
    # A notebook holds its GPU while idle. An author can drop a label, so tighten by label, never loosen.
    max-gpus: {perPod: 1}

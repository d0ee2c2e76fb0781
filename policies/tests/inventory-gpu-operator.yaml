# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: inventory-gpu-operator
spec:
  policies: [../inventories/gpu-operator.yaml]
  cases:
    - name: a model is spelt as the nodes spell it
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, labels: {accelerator: t4}}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect:
        result:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: nvidia.com/gpu.product, values: [Tesla-T4-SHARED, Tesla-T4]}]
    - name: nobody has this profile
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/mig-3g.40gb: 1}}}]
      expect: {rules: [no-node-fits]}

# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: inventory-bottlerocket
spec:
  policies: [../inventories/bottlerocket.yaml]
  cases:
    - name: two shares would fail at the kubelet
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu.shared: 2}}}]
      expect: {rules: {shared-gpu-count: deny}}
    - name: slices have no resource of their own
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/mig-2g.10gb: 1}}}]
      expect: {rules: {no-node-fits: warn}}

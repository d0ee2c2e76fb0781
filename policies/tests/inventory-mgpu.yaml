# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: inventory-mgpu
spec:
  policies: [../inventories/mgpu.yaml]
  cases:
    - name: a share fits
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {vke.volcengine.com/mgpu-core: 30, vke.volcengine.com/mgpu-memory: 4096}}}]
      expect: {rules: [mgpu-affinity]}
    - name: eight cards do not
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {vke.volcengine.com/mgpu-core: 800}}}]
      expect: {rules: [mgpu-affinity, no-node-fits]}

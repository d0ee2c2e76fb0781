# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: inventory-gke
spec:
  policies: [../inventories/gke.yaml]
  cases:
    - name: the GPU taint is tolerated
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect: {result: {spec: {tolerations: [{key: nvidia.com/gpu}]}}}
    - name: two shares of a T4 are refused
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 2}}}]
      expect: {verdict: deny}

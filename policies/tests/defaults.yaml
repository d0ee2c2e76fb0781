# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: defaults
spec:
  policies: [../defaults.yaml]
  cases:
    - name: a good pod passes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect: {verdict: allow, rules: [], unchanged: true}
    - name: half a GPU is refused
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 0.5}}}]
      expect: {verdict: deny, rules: [fractional-gpu]}
    - name: the legacy name is repaired
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {alpha.kubernetes.io/nvidia-gpu: 1}}}]
      expect:
        rules: {legacy-resource: fix}
        result: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}

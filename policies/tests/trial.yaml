# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: trial
spec:
  policies: [../trial.yaml]
  cases:
    - name: nothing is refused or changed
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {alpha.kubernetes.io/nvidia-gpu: 0.5}}}]
      expect: {verdict: allow, unchanged: true, rules: {fractional-gpu: warn, legacy-resource: warn}}

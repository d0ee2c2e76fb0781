# yaml-language-server: $schema=gpuwarden.schema.json
#
# Run with `gpuwarden policy test`.
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: cluster
spec:
  policies: [policy.yaml]
  cases:
    - name: eight GPUs are over the cap
      namespace: team-a
      object: &eight-gpus       # or `file: pod.yaml`
        apiVersion: v1
        kind: Pod
        metadata: {name: train}
        spec:
          containers:
            - {name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}
      expect:
        verdict: deny
        rules: {max-gpus: deny, shared-memory: warn}
    - name: pre-training is exempt
      namespace: pretraining
      object: *eight-gpus
      expect: {verdict: allow}
    - name: a missing limit is added
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: train}
        spec:
          containers:
            - {name: train, image: trainer, resources: {requests: {nvidia.com/gpu: 1}}}
      expect:
        verdict: allow
        rules: [request-without-limit]
        result:
          spec:
            containers:
              - resources: {limits: {nvidia.com/gpu: 1}}

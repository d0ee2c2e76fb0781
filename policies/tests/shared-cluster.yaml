# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: shared-cluster
spec:
  policies: [../shared-cluster.yaml]
  cases:
    - name: a pod that names no model is kept to the small ones
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect:
        result:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: accelerator, values: [nvidia-tesla-t4, nvidia-l4]}]
    - name: the large cards are not for everyone
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, labels: {accelerator: h100}}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect: {verdict: deny}
    - name: research may use them
      namespace: research-vision
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, labels: {accelerator: h100}}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 4}}}]
      expect: {verdict: allow}
    - name: pre-training is exempt on its last day
      namespace: research-llm
      today: 2031-03-31
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: pretrain-7b}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 8}}}]
      expect: {verdict: allow}
    - name: but not after it
      namespace: research-llm
      today: 2031-04-01
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: pretrain-7b}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 8}}}]
      expect: {verdict: deny}
    - name: a notebook gets one GPU
      namespace: research-vision
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, labels: {notebook-name: n1}}
        spec:
          containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 2}}}]
      expect: {verdict: deny}

# yaml-language-server: $schema=../../docs/schema.json
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata:
  name: mgpu
spec:
  policies: [../mgpu.yaml]
  cases:
    - name: a share is sent to mGPU nodes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {vke.volcengine.com/mgpu-core: 30, vke.volcengine.com/mgpu-memory: 4096}}}]
      expect:
        result:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: vke.node.gpu.schedule, values: [mgpu]}]
    - name: an odd share is refused
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p}
        spec:
          containers: [{name: c, image: i, resources: {limits: {vke.volcengine.com/mgpu-core: 33, vke.volcengine.com/mgpu-memory: 4096}}}]
      expect: {rules: {mgpu-recommended: deny, mgpu-affinity: fix}}

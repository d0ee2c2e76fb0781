apiVersion: v1
kind: ConfigMap
metadata: {name: plugin}
data:
  single: |
    version: v1
    flags: {migStrategy: single}
  mps: |
    version: v1
    sharing:
      mps:
        resources:
        - {name: nvidia.com/gpu, replicas: 8}

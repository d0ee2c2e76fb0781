# yaml-language-server: $schema=../../docs/schema.json
#
# Volcengine nodes with mGPU: 100 core for each card, and memory in MiB.
apiVersion: gpuwarden.io/v1
kind: GPUInventory
metadata:
  name: mgpu
spec:
  pools:
    - name: a10-mgpu
      labels:
        vke.node.gpu.schedule: mgpu
        vke.volcengine.com/mgpu-compute-policy: fixed-share
        machine.cluster.vke.volcengine.com/gpu-name: NVIDIA-A10
      allocatable: {vke.volcengine.com/mgpu-core: 400, vke.volcengine.com/mgpu-memory: 92112}

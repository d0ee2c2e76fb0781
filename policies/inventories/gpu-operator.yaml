# yaml-language-server: $schema=../../docs/schema.json
#
# Nodes run by the NVIDIA GPU Operator, with the labels of GPU Feature Discovery.
apiVersion: gpuwarden.io/v1
kind: GPUInventory
metadata:
  name: gpu-operator
spec:
  pools:
    - name: h100
      labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3, nvidia.com/gpu.memory: "81559"}
      allocatable: {nvidia.com/gpu: 8, cpu: 190, memory: 1900Gi}
    # MIG strategy "mixed": one resource for each profile.
    - name: a100-mixed
      labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: "81920"}
      allocatable: {nvidia.com/mig-1g.10gb: 28, nvidia.com/mig-7g.80gb: 4}
    # Time-sliced and not renamed: only the node tells that these are shares.
    - name: t4-shared
      labels: {nvidia.com/gpu.product: Tesla-T4-SHARED, nvidia.com/gpu.memory: "15360"}
      allocatable: {nvidia.com/gpu: 16}
      sharing: {strategy: time-slicing, replicas: 4}

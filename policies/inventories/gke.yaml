# yaml-language-server: $schema=../../docs/schema.json
#
# GKE node pools. List those that are scaled to zero too: no node list shows them.
apiVersion: gpuwarden.io/v1
kind: GPUInventory
metadata:
  name: gke
spec:
  pools:
    - name: l4
      labels: {cloud.google.com/gke-accelerator: nvidia-l4}
      taints: &gpu-taint [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
      allocatable: {nvidia.com/gpu: 2, cpu: 23, memory: 86Gi}
    - name: a100-80gb
      labels: {cloud.google.com/gke-accelerator: nvidia-a100-80gb}
      taints: *gpu-taint
      allocatable: {nvidia.com/gpu: 8, cpu: 95, memory: 1300Gi}
    # GKE allows one share for each container.
    - name: t4-shared
      labels:
        cloud.google.com/gke-accelerator: nvidia-tesla-t4
        cloud.google.com/gke-gpu-sharing-strategy: time-sharing
        cloud.google.com/gke-max-shared-clients-per-gpu: "4"
      taints: *gpu-taint
      allocatable: {nvidia.com/gpu: 4}
      sharing: {strategy: time-slicing, replicas: 4, failRequestsGreaterThanOne: true}

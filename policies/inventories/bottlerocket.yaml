# yaml-language-server: $schema=../../docs/schema.json
#
# Bottlerocket nodes on EKS. `gpuwarden inventory bottlerocket` derives such pools from the settings.
apiVersion: gpuwarden.io/v1
kind: GPUInventory
metadata:
  name: bottlerocket
spec:
  pools:
    # Eight A100 with mig.profile "a100.40gb" = "2g.10gb". Slices are advertised as plain GPUs.
    - name: p4d-mig
      labels: {karpenter.k8s.aws/instance-gpu-name: a100, karpenter.k8s.aws/instance-gpu-memory: "40960"}
      allocatable: {nvidia.com/gpu: 24}
      migProfile: 2g.10gb
    # Eight T4 with ten time slices each. Bottlerocket renames them, and refuses more than one.
    - name: g4dn-shared
      labels: {karpenter.k8s.aws/instance-gpu-name: t4, karpenter.k8s.aws/instance-gpu-memory: "16384"}
      allocatable: {nvidia.com/gpu.shared: 80}
      sharing: {strategy: time-slicing, replicas: 10, failRequestsGreaterThanOne: true}

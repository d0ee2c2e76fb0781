apiVersion: resource.k8s.io/v1
kind: ResourceClaimList
items:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: shared, namespace: research}
  spec:
    devices:
      requests:
      - name: gpu
        exactly: {deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplateList
items:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: two-gpus, namespace: research}
  spec:
    spec:
      devices:
        requests:
        - name: gpu
          firstAvailable:
          - {name: two, deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 2}

apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: queue-controllers}
spec:
  queueControllers: ["system:serviceaccount:batch:kueue-*"]

# A custom rule about each GPU pod.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: pod-rules}
spec:
  customRules:
    - id: acme/whole-nodes
      subject: pod
      expression: pod.gpus in [1, 8]
      message: a pod takes one GPU or a whole node

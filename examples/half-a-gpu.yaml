# Refused: a GPU cannot be split by asking for a fraction.
apiVersion: v1
kind: Pod
metadata:
  name: half-a-gpu
spec:
  containers:
    - name: train
      image: pytorch/pytorch
      resources:
        limits:
          nvidia.com/gpu: 0.5

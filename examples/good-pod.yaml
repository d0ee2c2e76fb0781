# Admitted as it is.
apiVersion: v1
kind: Pod
metadata:
  name: good
spec:
  containers:
    - name: train
      image: pytorch/pytorch
      resources:
        limits:
          nvidia.com/gpu: 1

# Written as in 2017. It is stored as it is, and each of its pods is brought up to date.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: legacy
spec:
  replicas: 2
  selector:
    matchLabels:
      app: legacy
  template:
    metadata:
      labels:
        app: legacy
    spec:
      nodeSelector:
        alpha.kubernetes.io/nvidia-gpu-name: Tesla-P100
      containers:
        - name: notebook
          image: tensorflow/tensorflow:1.2.1-gpu
          resources:
            limits:
              alpha.kubernetes.io/nvidia-gpu: 1
          volumeMounts:
            - name: driver
              mountPath: /usr/local/nvidia/lib64
      volumes:
        - name: driver
          hostPath:
            path: /usr/lib/nvidia-375

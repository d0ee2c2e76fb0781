apiVersion: v2
name: gpuwarden
description: Refuses or repairs GPU pods that cannot work, at kubectl apply
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"

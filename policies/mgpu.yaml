# yaml-language-server: $schema=../docs/schema.json
#
# A Volcengine cluster that shares cards with mGPU. The vendor's hard limits are on by default.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: mgpu
spec:
  rules:
    # Shares in steps of 5 pack a card without leftovers, so hold authors to the advice.
    mgpu-recommended: deny
    mgpu-container-count: {max: 5}
    # A share counts as the cards that it touches.
    max-gpus: {perPod: 4}
    accelerator-affinity:
      nodeLabel: machine.cluster.vke.volcengine.com/gpu-name

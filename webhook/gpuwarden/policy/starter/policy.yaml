# yaml-language-server: $schema=gpuwarden.schema.json
#
# Every rule runs in its default mode unless it is named here. `gpuwarden explain` lists them.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: cluster
spec:
  # enforcement: warn           # a trial: nothing is refused or changed
  # match:                      # left out: every namespace
  #   namespaces: ["team-*"]
  rules:
    # A mode alone: deny, warn, audit, off, or fix for a rule that has one.
    request-without-limit: fix
    # Options switch on a rule that is off by default.
    max-gpus: {perPod: 4}
  exemptions:
    - rules: [max-gpus]
      namespaces: [pretraining]
      reason: pre-training needs whole nodes
      # expires: 2031-03-31     # the last day that it holds, UTC

# yaml-language-server: $schema=../docs/schema.json
#
# What holds with no policy at all, written out. Keep only the lines that you change.
# `gpuwarden explain RULE` says why a rule exists and which options it has.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: defaults
spec:
  priority: -1000   # below your own files, so that it overrides none of them
  rules:
    # Requests that cannot work.
    request-without-limit: deny   # or fix: copy the request to limits
    request-limit-mismatch: deny
    fractional-gpu: deny
    invalid-quantity: deny
    resource-name-typo: deny
    misplaced-resource: deny
    duplicate-key: warn
    shared-memory: warn

    # Manifests from before device plugins.
    legacy-resource: fix
    legacy-conflict: deny
    legacy-affinity: fix
    driver-host-mount: fix

    # Placement. The last two need an inventory.
    accelerator-affinity: fix     # options: nodeLabel, default
    accelerator-conflict: deny
    gpu-toleration: fix           # option: keys
    no-node-fits: warn

    # Slices and shares.
    mig-profile: deny
    mig-multiple: warn
    shared-gpu-count: warn
    shared-gpu-value: deny

    # Volcengine mGPU.
    mgpu-privileged: deny
    mgpu-rdma: deny
    mgpu-core: deny
    mgpu-memory: deny
    mgpu-multi-card: deny
    mgpu-compute-policy: deny
    mgpu-container-count: {mode: deny, max: 5}
    mgpu-recommended: warn
    mgpu-affinity: fix

    # Ways to GPUs around the scheduler.
    gpu-bypass: warn              # option: exemptNamespaces

    # Off by default. They are left out, as a written `off` would outlast options given in a later file.
    # max-gpus: {perContainer: 4, perPod: 8}
    # max-containers: {max: 3}
    # accelerator-allowed: {models: [nvidia-tesla-t4]}
    # runtime-class: {name: nvidia}
    # hide-unrequested-gpus: fix

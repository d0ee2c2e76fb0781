# The columns of a launcher that say how it behaves.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: launchers}
spec:
  rules:
    launcher-gpu-count: deny
  launchers:
    - name: acme-serve
      server: true
      commands: [acme serve]
      settings:
        tensorParallel: {flags: [--shards]}
        dtype: {flags: [--precision]}
      defaultsToOneGpu: true
      failsWithTooFewGpus: true
      failsWithoutBfloat16: true
      spansPodsOnlyByFlag: true
      gpuImages: [acme/server]
      needsNoGpu: {flags: [--engine=cpu], variables: [ACME_DRY_RUN], subcommands: [gateway]}
      portFlag: --listen
      defaultPort: 9000
      serviceLinks: [{service: acme-api, flag: --api-port}]
    - name: acme-chat
      server: true
      commands: [acme chat]
      readyPath: /ready
    - name: acme-run
      commands: [acme-run]
      counting: allPods
      choosesCards: true
      defaultHostfile: /etc/acme/hosts
      settings:
        processes: {flags: [--ranks]}
        nodes: {flags: [--hosts]}
        hostfile: {flags: [--hostfile]}

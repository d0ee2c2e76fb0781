apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: kinds}
spec:
  rules:
    max-gpus: {perWorkload: 8}
    max-runtime: {seconds: 3600}
  workloads:
    - group: a.io
      kind: Run
      gpuCounts: [spec.gpus]
      gpuResource: amd.com/gpu
      gpuResourceKey: gpuType
      counts: {spec.gpus: [spec.nodes, spec.groups]}
      copies: spec.trials
      defaults: {spec.nodes: 2}
      lifetime: batch
      periodic: false
      blueprint: false
      addsGpus: false
      overwritesScheduler: true
      distributed: true
      stableNames: true
      perNode: false
      rollingUpdate: false
      operatorAccounts: ["a-system:run-controller"]
      children: [Trial]
      deadline: spec.timeout
      deadlineInherited: false
      suspend: spec.paused
      stopAnnotation: a.io/stop
      queueReads: template
      queueLabels: [metadata.labels]
      volcanoQueue: [metadata.annotations.a.io/queue]
      kaiQueue: [spec.kaiQueue]
      scheduler: a-scheduler
      schedulerField: spec.scheduler
    - group: a.io
      kind: Cluster
      podSpecs: ["spec.workerGroupSpecs[].pod"]
      podMetadata: {"spec.workerGroupSpecs[].pod": "spec.workerGroupSpecs[]"}
      counter: ray
      runtime: ray
      asWritten: [resources, mounts]
      patchKeys: [patch]
      overRuntime: false
      placeholders: true
      setsServiceLinks: false
      schedulingWritable: false
    - {group: a.io, kind: Bundle, wraps: ["spec.objects[]"]}
---
apiVersion: gpuwarden.io/v1
kind: GPUPolicyTest
metadata: {name: kinds}
spec:
  policies: [kinds.yaml]
  cases:
    - name: two nodes of four, with a deadline
      object: {apiVersion: a.io/v1, kind: Run, metadata: {name: a}, spec: {gpus: 4, timeout: 60}}
      expect: {verdict: allow, rules: []}
    - name: twice that, with none
      object: {apiVersion: a.io/v1, kind: Run, metadata: {name: a}, spec: {gpus: 4, trials: 2}}
      expect: {verdict: deny, rules: [max-gpus, max-runtime]}
    - name: a wrapped cluster of nine
      object:
        apiVersion: a.io/v1
        kind: Bundle
        metadata: {name: a}
        spec:
          objects:
            - apiVersion: a.io/v1
              kind: Cluster
              spec:
                workerGroupSpecs:
                  - {replicas: 9, pod: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}
      expect: {verdict: deny, rules: [max-gpus]}

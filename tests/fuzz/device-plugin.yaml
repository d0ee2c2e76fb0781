version: v1
flags:
  migStrategy: mixed
  failOnInitError: true
  plugin: {deviceListStrategy: [envvar]}
sharing:
  timeSlicing:
    renameByDefault: true
    failRequestsGreaterThanOne: true
    resources:
    - name: nvidia.com/gpu
      replicas: 4
    - name: mig-1g.5gb
      replicas: 2

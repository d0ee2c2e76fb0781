image:
  repository: registry.example/platform/gpuwarden
  tag: 0.3.0
  digest: sha256:903ad3a2ac2b475c1b74525bda314080504943115cab8222f909320f6e4a8e34

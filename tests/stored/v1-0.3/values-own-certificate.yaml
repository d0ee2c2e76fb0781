certificate:
  mode: secret
  secretName: stored-secret
  caBundle: |
    -----BEGIN CERTIFICATE-----
    c3RvcmVk
    -----END CERTIFICATE-----

# yaml-language-server: $schema=../docs/schema.json
#
# A trial: nothing is refused or changed, and authors are told what would have been.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: trial
spec:
  priority: 1000      # above the other files, so that none of them ends the trial
  enforcement: warn   # or audit, which tells only the log, the metrics and the audit log

# yaml-language-server: $schema=../../docs/schema.json
#
# A pod of a high priority evicts others from their GPUs, so only production may use the highest class.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: priority-classes
spec:
  customRules:
    - id: house/priority-classes
      # '' is a pod that names no class. If one of your classes is the `globalDefault`, list it too: the API server
      # writes it into such pods. A Volcano Job can name a class for all its pods, in its own spec.
      subject: pod
      expression: >-
        [
          pod.spec.?priorityClassName.orValue(''),
          object.kind == 'Pod' ? '' : object.?spec.?priorityClassName.orValue('')
        ].all(name, name == null || name in ['', 'gpu-low', 'gpu-normal'] ||
          (name == 'gpu-urgent' && namespaceName.startsWith('prod-')))
      message: a GPU workload may use the priority classes gpu-low and gpu-normal, and gpu-urgent in prod-* namespaces
      remedy: set priorityClassName to one of those, or leave it out

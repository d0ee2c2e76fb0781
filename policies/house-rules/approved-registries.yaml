# yaml-language-server: $schema=../../docs/schema.json
#
# Every container of a GPU pod, debug containers included, comes from a registry that you trust.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: approved-registries
spec:
  customRules:
    - id: house/approved-registries
      # End each prefix with a slash, or registry.example.org.example.net would pass. A port is part of the name.
      # A container with no image is left to its operator, which fills one in.
      # A TrainJob and a SparkApplication name their images outside any container.
      subject: pod
      expression: |-
        [
          pod.spec.?initContainers.orValue([]).map(each, each.?image.orValue('')),
          pod.spec.?containers.orValue([]).map(each, each.?image.orValue('')),
          pod.spec.?ephemeralContainers.orValue([]).map(each, each.?image.orValue('')),
          object.kind in ['TrainJob', 'SparkApplication']
            ? [?object.spec.?image, ?object.spec.?trainer.?image,
               ?object.spec.?driver.?image, ?object.spec.?executor.?image]
            : []
        ].all(images, images.all(image,
          image == '' ||
          ['registry.example.org/', 'mirror.example.org:5000/approved/'].exists(prefix, image.startsWith(prefix))))
      message: a GPU workload's images must come from registry.example.org or mirror.example.org:5000/approved
      remedy: push the image to one of them, and write its full name in each container and init container

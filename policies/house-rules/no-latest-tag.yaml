# yaml-language-server: $schema=../../docs/schema.json
#
# With `latest`, or no tag, which means the same, two pods of one run can get different code and CUDA versions.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: no-latest-tag
spec:
  customRules:
    - id: house/no-latest-tag
      # A digest, after `@`, pins the image whatever its tag. A tag follows the last slash; a colon before that starts a
      # port. An image that is absent, or an Argo parameter in `{{ }}`, is filled in later.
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
          image == '' || image.contains('{{') || image.contains('@') ||
          (image.matches(':[^:/]+$') && !image.endsWith(':latest'))))
      message: an image of this GPU workload has the tag latest, or no tag
      remedy: give the image of each container and init container a version or a digest

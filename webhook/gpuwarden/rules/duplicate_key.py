"""GPU settings lost to a key that is written twice."""

from collections.abc import Iterator

from gpuwarden.documents.paths import Json, KeyPath, dig
from gpuwarden.documents.text import clip, quote
from gpuwarden.hardware.demand import DUPLICATES, GpuPod
from gpuwarden.rules.base import Example, Options, Scene, Violation, pod_yaml, rule
from gpuwarden.rules.wishes import MEMORY_ANNOTATION, MODEL_ANNOTATION


@rule(
    "duplicate-key",
    "A key written twice, so that a GPU setting is lost",
    default="warn",
    needs=(DUPLICATES,),
    example=Example(pod_yaml(resources="limits:\n  memory: 8Gi"), pod_yaml("nvidia.com/gpu: 1\nmemory: 8Gi")),
)
def duplicate_key(pod: GpuPod, options: Options, scene: Scene) -> Iterator[Violation]:
    """kubectl keeps the last of two equal keys without a word, so only the file can show the mistake.

    It is reported when the lost value holds an accelerator resource, a model label or one of our
    annotations that the kept value does not repeat.
    """
    for path, lost in scene.shadowed:
        for inner, value in _settings(lost, path, scene):
            if dig(scene.original, inner) != value:
                yield Violation(
                    f"the key {quote(path[-1])} is written twice, which loses {clip(str(inner[-1]))}: {quote(value)}",
                    "merge the two into one",
                    path,
                )
                break


def _settings(value: Json, path: KeyPath, scene: Scene) -> Iterator[tuple[KeyPath, Json]]:
    key = path[-1]
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _settings(item, (*path, step), scene)
    elif isinstance(key, str) and (
        scene.families.find(key) or key in (MODEL_ANNOTATION, MEMORY_ANNOTATION, *scene.planner.catalogue.labels)
    ):
        yield path, value

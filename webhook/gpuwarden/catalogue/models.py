"""The catalogue of GPU models, and how each platform spells them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.instance_types import InstanceType, InstanceTypes
from gpuwarden.documents.reader import read_data_file
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex

HAND_LABEL = "accelerator"
GKE_LABEL = "cloud.google.com/gke-accelerator"
KARPENTER_LABEL = "karpenter.k8s.aws/instance-gpu-name"
AUTO_MODE_LABEL = "eks.amazonaws.com/instance-gpu-name"
AZURE_LABEL = "karpenter.azure.com/sku-gpu-name"
GFD_LABEL = "nvidia.com/gpu.product"
LEGACY_LABEL = "alpha.kubernetes.io/nvidia-gpu-name"
# Node labels that name a model, and whose spellings each takes. In order of preference: an autoscaler
# can make a node for the first ones, while GFD's appears only once a node runs.
LABELS = {
    KARPENTER_LABEL: "karpenter",
    AUTO_MODE_LABEL: "karpenter",
    AZURE_LABEL: "azure",
    GKE_LABEL: "gke",
    "k8s.amazonaws.com/accelerator": "hand",
    "machine.cluster.vke.volcengine.com/gpu-name": "gfd",
    HAND_LABEL: "hand",
    GFD_LABEL: "gfd",
    LEGACY_LABEL: "gfd",
    "amd.com/gpu.product-name": "amd",
}

_SUFFIX = regex(r"(-mig-.*|-shared)$")
_WORD = regex(r"[a-z0-9]+")
_MEMORY = regex(r"([0-9]{1,4})g[bi]?")
_FILLER = regex(r"nvidia|tesla|gpu|pcie|sxm[0-9]?|hbm[0-9]e?|mega|vws|nvl|blackwell|instinct|oam|vf")
_NO_CARD = frozenset(("nvidia", "tesla", "amd", "intel", "gpu", "true", "yes", "present", "enabled", "false", "none"))
_LONGEST_LABEL_VALUE = 63


class Model(Struct, frozen=True, eq=False):
    """A GPU model in one size of memory, in GB. models.yaml explains the fields."""

    name: str
    memory: int
    vendor: str = "nvidia"
    labels: dict[str, tuple[str, ...]] = {}
    mig: dict[str, int] = {}
    capability: float | None = None
    other_sizes: tuple[int, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.name}-{self.memory}gb"

    def spellings(self, label: str) -> tuple[str, ...]:
        """The values that the table or the policy gives this model under a label. Only free text has a default."""
        platform = LABELS.get(label, "hand")
        values = self.labels.get(label) or self.labels.get(platform, ())
        if platform == "hand" and not values:
            return self.labels.get("gke") or (f"{self.vendor}-{self.name}",)
        if label == GFD_LABEL:
            return (*values, *(f"{value}-SHARED" for value in values))
        return values


BUILT_IN = msgspec.convert(read_data_file(__file__, "models.yaml"), tuple[Model, ...])
MIG_PROFILES = tuple(dict.fromkeys(profile for model in BUILT_IN for profile in model.mig))


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(_SUFFIX.sub("", text.lower())))


def names_no_card(value: str) -> bool:
    """Whether a label value says at most that there is a GPU, or whose."""
    return _NO_CARD.issuperset(_words(value))


def names_a_card(labels: Mapping[str, str]) -> bool:
    """Whether any of a node's model labels names a card, known or not."""
    return not all(names_no_card(labels.get(key, "")) for key in LABELS)


def _with_policy_additions(known: Model, more: Model) -> Model:
    labels = known.labels | {key: (*known.spellings(key), *values) for key, values in more.labels.items()}
    return replace(known, labels=labels, capability=more.capability or known.capability)


def _with_azure_spelling(model: Model) -> Model:
    """Gives a model that only a policy knows a value for Azure's label, if it has none: its name in capitals."""
    if model.spellings(AZURE_LABEL) or is_built_in(model):
        return model
    return replace(model, labels=model.labels | {"azure": (model.name.upper(),)})


def is_built_in(model: Model) -> bool:
    """Whether the table has this card, in any size."""
    return any(model.name == each.name for each in BUILT_IN)


class Catalogue:
    """The built-in GPU models and instance types, with those that a policy adds or extends."""

    def __init__(self, custom: Iterable[Model] = (), instance_types: InstanceTypes | None = None) -> None:
        self.instance_types = instance_types or InstanceTypes()
        by_id = {model.id: model for model in BUILT_IN}
        for model in custom:
            by_id[model.id] = (
                _with_policy_additions(by_id[model.id], model) if model.id in by_id else _with_azure_spelling(model)
            )
        self.models = tuple(by_id.values())
        custom_labels = (key for model in self.models for key in model.labels if key not in LABELS.values())
        self.labels = tuple(dict.fromkeys((*LABELS, *custom_labels)))
        self._remembered = lru_cache(maxsize=2048)(self._identify)

    def identify(self, text: str, label: str = "") -> frozenset[Model]:
        """The models that a name can mean: both sizes for "a100", none for "nvidia".

        Whole words are matched, so A10, A10G and A100 stay apart. A platform's own label is exact:
        on GKE, nvidia-tesla-a100 is the 40 GB card.
        """
        if len(text) > _LONGEST_LABEL_VALUE:  # no node has it, and the cache must not keep it
            return frozenset()
        return self._remembered(text, label if label in LABELS else "")

    def model_of(self, instance: InstanceType) -> str:
        """The type's GPU model, with the size only where the name alone could mean several cards."""
        models, memory = self.identify(instance.model), instance.gpu_memory
        if len(models) > 1 and memory:
            return min(models, key=lambda model: abs(model.memory * 1024 - memory)).id
        return instance.model

    def _identify(self, text: str, label: str) -> frozenset[Model]:
        words = _words(text)
        if LABELS.get(label, "hand") != "hand" and (exact := self._index.get((label, words))):
            return frozenset(exact)
        sizes = {int(match[1]) for word in words if (match := _MEMORY.fullmatch(word))}
        core = tuple(word for word in words if not _FILLER.fullmatch(word) and not _MEMORY.fullmatch(word))
        named, spelt = self._index.get(("name", core), []), self._index.get(("any label", words))
        if spelt and (not named or {"nvl", "pcie"} & set(words)):
            return frozenset(spelt)
        return frozenset(model for model in named if sizes <= {model.memory, *model.other_sizes})

    @lazy
    def _index(self) -> dict[tuple[str, tuple[str, ...]], list[Model]]:
        """By where a model is named, and in which words."""
        index: dict[tuple[str, tuple[str, ...]], list[Model]] = {}
        for model in self.models:
            names = [("name", name) for name in (model.name, model.name.replace("-", ""))]
            names += [("name", f"{model.vendor} {model.name}")]
            names += [("any label", value) for values in model.labels.values() for value in values]
            names += [(label, value) for label in LABELS for value in model.spellings(label)]
            for where, text in names:
                index.setdefault((where, _words(text)), []).append(model)
        return index

    def names(self) -> list[str]:
        return [name for model in self.models for name in (model.name, *model.spellings(HAND_LABEL))]

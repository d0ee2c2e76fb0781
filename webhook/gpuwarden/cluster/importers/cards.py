"""The cards of a node that does not exist yet, as the command line describes them."""

import re

from msgspec import Struct

from gpuwarden.catalogue.models import Catalogue, Model
from gpuwarden.cluster.inventory.pool import PoolSpec
from gpuwarden.documents.problems import Problem, UserError
from gpuwarden.wording import listing, unknown

PROFILE = re.compile(r"([0-9])g\.([0-9]{1,4})gb")
_MOST_SLICES = 7
_VOLTA = 7.0


class Derived(Struct, frozen=True):
    pools: list[PoolSpec]
    warnings: list[Problem]


class Cards(Struct, frozen=True):
    given: str
    number: int
    candidates: tuple[Model, ...]
    known: bool

    @classmethod
    def named(cls, name: str, count: int, catalogue: Catalogue) -> "Cards":
        if models := catalogue.identify(name):
            return cls(name, count, tuple(sorted(models, key=lambda model: model.memory)), True)
        match = re.fullmatch(r"([a-z0-9]+)[.-]([0-9]{1,4})gb", name.lower())
        if match is None:
            choices = [f"{model.name}.{model.memory}gb" for model in catalogue.models]
            raise UserError(unknown("GPU model", name, choices) + " Any other is written MODEL.MEMORYgb")
        # A size that the catalogue lacks, as in t4.15gb, is still a card without MIG.
        plain = [model for model in catalogue.identify(match[1]) if not model.mig]
        return cls(name, count, (plain[0] if plain else Model(match[1], int(match[2])),), bool(plain))

    @property
    def name(self) -> str:
        return self.candidates[0].id if len(self.candidates) == 1 else self.candidates[0].name

    @property
    def lacks_mig(self) -> bool:
        return self.known and not self.candidates[0].mig

    @property
    def most_mps_replicas(self) -> int:
        return 16 if (self.candidates[0].capability or _VOLTA) < _VOLTA else 48

    def exact(self) -> Model:
        if len(self.candidates) > 1:
            sizes = listing(f"{model.name}.{model.memory}gb" for model in self.candidates)
            raise UserError(f"--gpu-model {self.given}: MIG profiles depend on the memory; write one of {sizes}")
        return self.candidates[0]


def slices_by_size(profile: str, model: Model) -> int:
    """As Bottlerocket counts them on a card that it has no table for."""
    match = PROFILE.match(profile)
    if match is None or not int(match[1]) or not int(match[2]):
        return 0
    return min(model.memory // int(match[2]), _MOST_SLICES // int(match[1]))

"""The circumstances in which an object is judged."""

from collections.abc import Mapping, Sequence
from datetime import date
from enum import Enum, auto

from msgspec import Struct

from gpuwarden.documents.values import Shadowed
from gpuwarden.json_values import JsonMap


class Phase(Enum):
    MUTATE = auto()  # fix, then check; `gpuwarden check` judges like this too
    VALIDATE = auto()  # a Pod can no longer be patched, so it is judged as it is
    REWRITE = auto()  # `gpuwarden fix`, which can change the file itself


class Origin(Enum):
    FILE = auto()
    PATCH_FILE = auto()  # it will be laid over another object, which may hold all that it lacks
    API = auto()  # the API server has decoded it, so a built-in kind has no unknown fields
    CONTROLLER = auto()  # as API, and a controller made it from an object that was judged already


_FROM_API = (Origin.API, Origin.CONTROLLER)


class Request(Struct, frozen=True):
    namespace: str
    today: date
    phase: Phase = Phase.MUTATE
    origin: Origin = Origin.FILE
    old: JsonMap | None = None  # for an update, the object as it is stored
    namespace_labels: Mapping[str, str] | None = None  # used if the cluster snapshot lacks the namespace
    duplicate_keys: Sequence[Shadowed] = ()
    in_folder: bool = False  # its file was not asked for by name, so it may be a template that is rendered later
    json_bytes: int | None = None  # the length of the JSON that held it and `old`, if it came as JSON

    @property
    def from_api(self) -> bool:
        return self.origin in _FROM_API

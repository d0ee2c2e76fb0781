"""What every way to render has in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import Source
from gpuwarden.engine import Finding
from gpuwarden.kube.manifests import Manifest
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.report.results import FilePlace
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import Blames


class Fault(Struct, frozen=True):
    """A finding, and the rendered object in which its `location` lies."""

    finding: Finding
    manifest: Manifest


class Recipe(ABC):
    """One thing to render: a chart with its values, or an overlay."""

    title: str  # for messages, such as "overlay overlays/prod"
    declared_at: FilePlace  # where a failed render is reported: its own main file, or the object that asks for it
    namespace: str | None = None  # of the objects that name none; default: the checker's

    @abstractmethod
    def inputs(self) -> Collection[Path]:
        """The resolved paths of the files and folders whose change may change what it renders."""

    @abstractmethod
    def render(self, programs: Programs) -> Source:
        """The objects, as YAML. It may run in a thread. Raises RenderError or InputError."""

    def render_or_error(self, programs: Programs) -> Source | RenderError | InputError:
        """What `render` gives, or the error that it raises."""
        try:
            return self.render(programs)
        except (RenderError, InputError) as error:
            return error

    @abstractmethod
    def places(self, faults: Sequence[Fault], programs: Programs) -> Sequence[FilePlace]:
        """For each fault of its render, the place that the author would change. It never raises, and never guesses."""


def blamed_by(finding: Finding) -> Blames:
    """What the author must change at a finding's place. A custom rule blames the value."""
    return RULES[finding.rule].blames if finding.rule in RULES else "value"

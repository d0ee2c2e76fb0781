"""What `check`, `fix` and `audit` found, ready for any format."""

from msgspec import Struct, field
from msgspec.structs import asdict

from gpuwarden.documents.problems import Problem
from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import ObjectReference
from gpuwarden.wording import counted, listing


class FilePlace(Struct, frozen=True):
    """Where a finding stands in a file. Lines and columns count from 1; the end is one past the last character."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    excerpt: tuple[str, str, str]  # the first line: before, within and after the span
    chart_source: str | None

    @classmethod
    def whole(cls, file: str, chart_source: str | None = None) -> "FilePlace":
        """A file in which no line can be told. Its line is 0."""
        return cls(file, 0, 0, 0, 0, ("", "", ""), chart_source)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Entry(Struct, frozen=True):
    """A finding, the object that it is about, and its place if that object came from a file."""

    finding: Finding
    subject: ObjectReference
    place: FilePlace | None = None
    rendered_by: tuple[str, ...] = ()  # the charts and overlays in whose objects it was found

    @property
    def origin_note(self) -> str:
        template = f"from {self.place.chart_source}" if self.place and self.place.chart_source else ""
        recipes = f"in {listing(self.rendered_by, 3)}" if self.rendered_by else ""
        return f" ({', '.join(filter(None, (template, recipes)))})" if template or recipes else ""

    @property
    def message(self) -> str:
        """The finding's message, naming the chart's template that the object came from."""
        return self.finding.statement + self.origin_note + self.finding.ending

    def to_json(self) -> JsonMap:
        finding, place = self.finding, self.place
        return {
            "rule": finding.rule,
            "action": finding.action,
            "message": finding.message,
            **self.subject.to_json(),
            "path": finding.path,
            "file": place and place.file,
            "line": (place and place.line) or None,
            "column": (place and place.column) or None,
            **({"source": place.chart_source} if place and place.chart_source else {}),
            **({"renderedBy": list(self.rendered_by)} if self.rendered_by else {}),
            **({"quiet": True} if finding.is_quiet_fix else {}),
        }


class Summary(Struct):
    """The totals of a run. `denied`, `warned` and `fixable` count objects, and `skipped` counts files."""

    files: int = 0
    objects: int = 0
    denied: int = 0
    warned: int = 0
    fixable: int = 0
    skipped: int = 0
    errors: int = 0
    renders: int = 0  # of charts and overlays
    unrendered_charts: int = 0
    unrendered_overlays: int = 0
    searches: int = 0  # for what to render, as --render asks
    editable: int = 0  # the fixable objects that lie in a file which `fix` can edit

    def count(self, findings: list[Finding], *, is_editable: bool = True) -> None:
        """Counts one object, with these findings."""
        actions = {finding.action for finding in findings if not finding.is_quiet_fix}
        self.objects += 1
        self.denied += "deny" in actions
        self.warned += "warn" in actions
        self.fixable += "fix" in actions
        self.editable += is_editable and "fix" in actions

    @property
    def unrendered(self) -> str:
        """The words for the charts and overlays that were not rendered. Empty if there are none."""
        counts = (("chart", self.unrendered_charts), ("overlay", self.unrendered_overlays))
        return " and ".join(counted(number, noun) for noun, number in counts if number)

    def to_json(self) -> JsonMap:
        """The totals for a JSON report. Those about rendering are left out where they are 0."""
        names = ("files", "objects", "denied", "warned", "fixable", "skipped", "errors")
        of_rendering = {
            "renders": self.renders,
            "unrenderedCharts": self.unrendered_charts,
            "unrenderedOverlays": self.unrendered_overlays,
        }
        return {name: getattr(self, name) for name in names} | {key: n for key, n in of_rendering.items() if n}

    def add(self, other: "Summary") -> None:
        for name, value in asdict(other).items():
            setattr(self, name, getattr(self, name) + value)

    def exit_status(self, *, strict: bool = False) -> int:
        if self.errors:
            return 2
        return int(bool(self.denied or (strict and (self.warned or self.fixable))))


class Result(Struct):
    """What was found in one file, or in a whole cluster."""

    name: str
    entries: list[Entry] = []
    errors: list[Problem] = []
    summary: Summary = field(default_factory=Summary)
    skip_reason: str | None = None

    def skip(self, reason: str) -> None:
        self.skip_reason = reason
        self.summary.skipped = 1

    @property
    def entries_to_show(self) -> list[Entry]:
        """The entries for a report that the author reads, without silenced warnings and quiet fixes."""
        return [
            each for each in self.entries if not (each.finding.is_quiet_fix or (each.place and each.finding.silenced))
        ]

    def fail(self, *problems: Problem) -> None:
        self.errors += problems
        self.summary.errors += len(problems)

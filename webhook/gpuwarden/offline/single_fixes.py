"""One finding's fix by itself, for an editor's quick fix.

Fixes build on one another. One is made alone only if `fix` would then go on to the very text that it gives in one go.
Otherwise it takes along the fixes that it needs.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import Source
from gpuwarden.engine import Finding, Phase
from gpuwarden.kube.edits import Draft
from gpuwarden.offline.checking import Checker
from gpuwarden.offline.diffing import Change, changes
from gpuwarden.offline.fixing import Piece, plan_repair, rewrite
from gpuwarden.offline.manifests import Manifest


class SingleFix(Struct, frozen=True):
    changes: list[Change]
    other_rules: list[str]  # whose fixes it takes along


class ObjectFixes:
    """The fixes of one object, in a file that is treated as if found in a folder."""

    def __init__(self, manifest: Manifest, checker: Checker) -> None:
        self._manifest = manifest
        self._checker = checker
        verdict = checker.judge(manifest, Phase.REWRITE, found_in_folder=True)
        self._fixes = [each for each in verdict.findings if each.action == "fix"]
        self._goal = self._fully_fixed(manifest.document.text) if self._fixes else ""

    def of(self, finding: Finding) -> SingleFix | None:
        """None if `fix` would leave the finding as it is."""
        own = next((each for each in self._fixes if _identity(each) == _identity(finding)), None)
        if own is None or self._goal == self._manifest.document.text:
            return None
        for chosen in self._choices(own):
            if piece := self._attempt(chosen):
                found = changes(self._manifest.document.text, piece.text, piece.landmarks)
                return SingleFix(
                    [Change(piece.start + each.start, piece.start + each.end, each.text) for each in found],
                    list(dict.fromkeys(each.rule for each in chosen if each.rule != own.rule)),
                )
        return None

    def _choices(self, own: Finding) -> Iterator[list[Finding]]:
        """The smallest first."""
        yield [own]
        rules = list(dict.fromkeys(each.rule for each in self._fixes))
        earlier = rules[: rules.index(own.rule)]
        for along in ([], *([rule] for rule in earlier), earlier, rules):
            yield [each for each in self._fixes if each.rule == own.rule or each.rule in along]

    def _attempt(self, chosen: Sequence[Finding]) -> Piece | None:
        manifest, draft = self._manifest, Draft(self._manifest.value)
        try:
            for _, of_rule in groupby(chosen, key=lambda each: each.rule):
                edits = [edit for each in of_rule for edit in each.edits]
                if not all(map(draft.can_apply, edits)):
                    return None
                draft.apply(edits)
            steps = [replace(step, path=(*manifest.prefix, *step.path)) for step in draft.steps]
            piece = rewrite(manifest.document, steps) if steps else None
        except (InputError, LookupError):  # it names a list entry that an earlier fix adds
            return None
        return piece if piece and self._fully_fixed(piece.text) == self._goal else None

    def _fully_fixed(self, text: str) -> str:
        return plan_repair(Source(self._manifest.document.source.name, text), self._checker, named=False).text


def _identity(finding: Finding) -> tuple[object, ...]:
    """Its action and message may differ between `check` and `fix`."""
    return finding.rule, finding.key, finding.location

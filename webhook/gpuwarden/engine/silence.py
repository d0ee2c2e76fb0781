"""An author can accept a warning for good, by naming its rule in an annotation."""

from collections.abc import Sequence

from msgspec.structs import replace

from gpuwarden.engine.verdict import Finding
from gpuwarden.json_values import JsonMap, KeyPath, as_text, dig
from gpuwarden.kube.locations import PodLocation
from gpuwarden.kube.well_known import SILENCE_ANNOTATION
from gpuwarden.regex import regex

_RULE_ID = regex(r"[\w/.-]+")


def silence(findings: list[Finding], obj: JsonMap, locations: Sequence[PodLocation]) -> list[Finding]:
    """The findings, with each accepted warning turned into an audit.

    On the object, the annotation holds for all of it. On a template, for that template and the workload itself.
    """
    if not any(map(_may_be_silenced, findings)):
        return findings
    everywhere = _rules_named(obj, ("metadata",))
    by_template: dict[KeyPath, set[str]] = {}
    for location in locations:
        if metadata := location.metadata_path:
            template = metadata[:-1] if metadata[-1:] == ("metadata",) else metadata
            by_template[template] = _rules_named(obj, metadata)
    in_any_template = set().union(*by_template.values())
    if not (everywhere or in_any_template):
        return findings

    def accepted(finding: Finding) -> bool:
        above = (finding.location[:depth] for depth in range(len(finding.location), -1, -1))
        own = next((by_template[path] for path in above if path in by_template), None) if finding.about_pod else None
        return finding.rule in everywhere or finding.rule in (in_any_template if own is None else own)

    return [
        replace(each, action="audit", would="warn") if _may_be_silenced(each) and accepted(each) else each
        for each in findings
    ]


def _may_be_silenced(finding: Finding) -> bool:
    """Whether it is a plain warning. One that a trial made of a denial or a fix cannot be silenced."""
    return finding.action == "warn" and finding.would is None


def _rules_named(obj: JsonMap, metadata: KeyPath) -> set[str]:
    text = as_text(dig(obj, (*metadata, "annotations", SILENCE_ANNOTATION)))
    return set(_RULE_ID.findall(text)) if text else set()

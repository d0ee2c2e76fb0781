"""Exports rules as ValidatingAdmissionPolicies, which the API server runs by itself.

They never refuse what the engine would admit. A policy's text enters CEL only through `_string` and `_glob_pattern`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any

from gpuwarden.catalogue import families, mgpu
from gpuwarden.documents.reader import read_data_file
from gpuwarden.documents.typed import camel
from gpuwarden.install.registration import outside_of
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.schedulers import KAI_SCHEDULER
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.kube.well_known import NAME
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.files import ExemptionSpec, Match
from gpuwarden.policy.layer import Layer
from gpuwarden.regex import regex
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import COMMON_KEYS, Rule
from gpuwarden.wording import quote

_TABLE = read_data_file(__file__, "vap.yaml")
_ACTIONS = {"deny": "Deny", "warn": "Warn", "audit": "Audit"}
_LONGEST_EXPRESSION = 90_000
_EXEMPTIONS_PER_VARIABLE = 50
_GLOB_PART = regex(r"\[!?[-a-zA-Z0-9]+\]|.", re.DOTALL)


class _InexpressibleError(Exception):
    """CEL cannot give the engine's verdict. The text says why."""


class Export:
    """The policies and bindings in `objects`, and in `notes` what they leave out."""

    def __init__(self, policy: Policy, excluded_namespaces: Sequence[str], today: date) -> None:
        self._policy, self._excluded, self._today = policy.on(today), excluded_namespaces, today
        self.notes: list[str] = []
        self.objects: list[JsonMap] = []
        for rule_id, cel in _TABLE["rules"].items():
            try:
                self._export(RULES[rule_id], cel)
            except _InexpressibleError as error:
                self.notes.append(f"{rule_id} is left out: {error}")
        for layer in self._policy.layers:
            if layer.spec.expires and layer.spec.resources:
                advice = f"export again after {layer.spec.expires}, or this policy's resources will still be counted"
                self.notes.append(str(layer.at_expiry(advice)))
        for rule in filter(self._policy.may_enable, self._policy.custom_rules.values()):
            self.notes.append(f"{rule.id} is left out: only the webhook can apply a custom rule")
        others = [
            rule.id for rule in RULES.values() if rule.id not in _TABLE["rules"] and self._policy.may_enable(rule)
        ]
        self.notes.append(f"only the webhook can apply: {', '.join(others)}")

    def _export(self, rule: Rule, cel: JsonMap) -> None:
        layers = self._policy.layers
        changes = [
            (f"variables.match{at}", layer.rules[rule.id]) for at, layer in enumerate(layers) if rule.id in layer.rules
        ]
        trials = [
            (f"variables.match{at}", layer.spec.enforcement)
            for at, layer in enumerate(layers)
            if layer.spec.enforcement
        ]
        # As in the engine: the last mode given wins, and options alone switch on a rule that is off.
        switched_on = [
            (match, rule.mode_when_on) for match, change in changes if change.options and rule.default == "off"
        ]
        modes = [*switched_on, *((match, change.mode) for match, change in changes if change.mode)]
        possible: set[str] = {rule.default, *(mode for _, mode in modes)}
        if possible == {"off"}:
            return
        variables = {name: self._filled(expression) for name, expression in _TABLE["variables"].items()}
        variables |= {f"match{at}": _matches(layer) for at, layer in enumerate(layers)}
        variables |= self._exemptions(rule)
        for name in set(rule.options.__struct_fields__) - COMMON_KEYS:
            given = [(match, change.options[name]) for match, change in changes if name in change.options]
            variables[camel(name)] = _last(getattr(rule.options(), name), given)
        variables["given"], variables["enforcement"] = _last(rule.default, modes), _last("enforce", trials)
        variables["mode"] = (
            "variables.enforcement == 'enforce' || variables.given in ['off', 'audit'] "
            "? variables.given : variables.enforcement"
        )
        possible |= {trial for _, trial in trials}
        self.objects += [
            each
            for mode in _ACTIONS
            if mode in possible
            for each in self._policy_and_binding(rule, mode, cel, variables)
        ]
        if "leftOut" in cel:
            self.notes.append(f"{rule.id} leaves out {cel['leftOut']}")

    def _exemptions(self, rule: Rule) -> dict[str, str]:
        """The variable `exempt` and its parts: the image pattern of each exemption that otherwise matches the pod."""
        patterns = []
        for at, layer in enumerate(self._policy.layers):
            for exemption in layer.exemptions:
                spec = exemption.spec
                if not {rule.id, "*"} & set(spec.rules) or exemption.has_lapsed(self._today):
                    continue
                patterns.append(
                    f"{_all_of([f'variables.match{at}', *_covers(spec)])} ? {_glob_pattern(spec.images or ['*'])} : ''"
                )
        starts = range(0, len(patterns), _EXEMPTIONS_PER_VARIABLE)
        parts = {f"exempt{at}": _array(patterns[at : at + _EXEMPTIONS_PER_VARIABLE]) for at in starts}
        joined = " + ".join(f"variables.{name}" for name in parts) or "['']"
        return {**parts, "exempt": f"({joined}).filter(p, p != '')"}

    def _filled(self, expression: str) -> str:
        """An expression of vap.yaml with each @NAME@ filled in."""
        known = (*families.BUILT_IN, *self._policy.families.custom)

        def pattern(chosen: Iterable[families.ResourceFamily]) -> str:
            return _string(f"^({'|'.join(family.regex for family in chosen)})$")

        # A name of the policy's that is also built in keeps its built-in unit.
        devices = (each for each in known if (self._policy.families.find(each.name) or each).unit == "device")
        values = {
            "RESOURCES": pattern(known),
            "DEVICES": pattern(devices),
            "MGPU": pattern(each for each in known if each.scheme == "mgpu"),
            "CORES": pattern(each for each in known if each.name in (mgpu.CORE, mgpu.RECLAIMED_CORE)),
            "LEGACY": _string(families.LEGACY_GPU),
            "NVIDIA": _string(families.NVIDIA_GPU),
            "RDMA": _string(mgpu.RDMA),
            "CARDS_PREFIX": _string(mgpu.CARDS_PREFIX),
            "CARDS_LIST": _string(mgpu.CARDS_LIST),
            "KAI_SCHEDULER": _string(KAI_SCHEDULER),
            "SMALLEST_SIZE": str(families.SMALLEST_SIZE),
        }
        return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], expression)

    def _policy_and_binding(self, rule: Rule, mode: str, cel: JsonMap, variables: dict[str, str]) -> Iterator[JsonMap]:
        validation = {
            "expression": f"variables.mode != '{mode}' || !({self._filled(cel['broken'])})",
            "messageExpression": f"'[{rule.id}] ' + {cel['message']}",
            "message": f"[{rule.id}] {rule.summary}",
            "reason": "Forbidden",
        }
        used: dict[str, str] = {}
        _collect(validation["expression"] + " " + validation["messageExpression"], variables, used)
        if any(len(expression) > _LONGEST_EXPRESSION for expression in used.values()):
            raise _InexpressibleError("its policies make an expression longer than the API server takes")
        name = f"{NAME}-{rule.id}-{mode}"
        head = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "gpuwarden-export"}},
        }
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        spec = {
            # An expression that fails, or runs out of budget, must not refuse a pod.
            "failurePolicy": "Ignore",
            "matchConstraints": {"resourceRules": [pods], "namespaceSelector": outside_of([NAME, *self._excluded])},
            "variables": [{"name": key, "expression": expression} for key, expression in used.items()],
            "validations": [validation],
        }
        yield {"kind": "ValidatingAdmissionPolicy", **head, "spec": spec}
        yield {
            "kind": "ValidatingAdmissionPolicyBinding",
            **head,
            "spec": {"policyName": name, "validationActions": [_ACTIONS[mode]]},
        }


def _collect(expression: str, variables: dict[str, str], used: dict[str, str]) -> None:
    """Adds to `used` the variables that an expression needs, each after those that it needs itself."""
    for name in re.findall(r"variables\.(\w+)", re.sub(r"'[^']*'", "", expression)):
        if name not in used:
            _collect(variables[name], variables, used)
            used[name] = variables[name]


def _literal(value: Any) -> str:
    """An option's value in CEL: a tuple is globs, and a number that is not set is -1."""
    if isinstance(value, tuple):
        return _glob_pattern(value)
    return _string(value) if isinstance(value, str) else str(-1 if value is None else min(value, 1 << 62))


def _last(default: Any, given: Sequence[tuple[str, Any]]) -> str:
    """CEL for the value given by the last policy that matches. It filters a list, as `?:` would nest too deep."""
    if not given:
        return _literal(default)
    choices = [*(f"{match} ? [{_literal(value)}] : []" for match, value in reversed(given)), f"[{_literal(default)}]"]
    return f"{_array(choices)}.filter(choice, size(choice) > 0)[0][0]"


def _matches(layer: Layer) -> str:
    match = layer.spec.match or Match()
    parts = [f"request.namespace.matches({_glob_pattern(match.namespaces)})"] if match.namespaces else []
    parts += (
        [f"!request.namespace.matches({_glob_pattern(match.exclude_namespaces)})"] if match.exclude_namespaces else []
    )
    return _all_of(
        [
            *parts,
            *_created_by(layer.spec.expires),
            *_selects(layer.namespace_selector, "variables.namespaceLabels"),
            *_selects(layer.pod_selector, "variables.labels"),
        ]
    )


def _covers(spec: ExemptionSpec) -> Iterator[str]:
    """The conditions, apart from its images, under which an exemption covers a pod."""
    if spec.namespaces:
        yield f"request.namespace.matches({_glob_pattern(spec.namespaces)})"
    if spec.names:
        yield f"variables.names.exists(n, n.matches({_glob_pattern(spec.names)}))"
    if spec.service_accounts:
        prefixes = "['', request.namespace + '/', request.namespace + ':']"
        yield f"{prefixes}.exists(p, (p + variables.account).matches({_glob_pattern(spec.service_accounts)}))"
    yield from _selects(spec.pod_selector.term() if spec.pod_selector else (), "variables.labels")
    yield from _created_by(spec.expires)


def _created_by(last_day: date | None) -> list[str]:
    """The condition that the last day has not passed. CEL has no clock, so it goes by the new pod's creation time."""
    return [f"variables.created <= timestamp('{last_day}T23:59:59Z')"] if last_day else []


def _string(value: str) -> str:
    safe = (char if " " <= char <= "~" and char not in "'\\" else f"\\U{ord(char):08x}" for char in value)
    return f"'{''.join(safe)}'"


def _array(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _all_of(parts: Iterable[str]) -> str:
    return "(" + (" && ".join(parts) or "true") + ")"


def _glob_pattern(globs: Iterable[str]) -> str:
    """A literal that holds one RE2 pattern for all the globs."""
    patterns = ("".join(_glob_part(part, glob) for part in _GLOB_PART.findall(glob)) for glob in globs)
    return _string(f"(?s)^({'|'.join(patterns)})$")


def _glob_part(part: str, glob: str) -> str:
    if part in ("*", "?"):
        return ".*" if part == "*" else "."
    if part == "[" or any(low > high for low, high in re.findall(r"(?=(\w)-(\w))", part)):
        raise _InexpressibleError(f"the glob {quote(glob)} has a character class that cannot be translated")
    if len(part) > 1:
        return part.replace("[!", "[^")
    if part.isascii() and (part.isalnum() or part in "-_/:@"):
        return part
    return "[.]" if part == "." else f"\\x{{{ord(part):x}}}"


def _selects(term: NodeSelectorTerm, labels: str) -> list[str]:
    return [_requirement(requirement, labels) for requirement in term]


def _requirement(requirement: Requirement, labels: str) -> str:
    key = _string(requirement.key)
    held = f"{key} in {labels}" + (
        f" && {labels}[{key}] in {_array(map(_string, requirement.values))}" if requirement.values else ""
    )
    return f"({held})" if requirement.operator in ("In", "Exists") else f"!({held})"

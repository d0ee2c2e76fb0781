"""Builds the webhook configurations, and tells what an installed one fails to send."""

import json
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from gpuwarden.catalogue import families, namespaces
from gpuwarden.cluster.scheduling.kueue import USUAL_ACCOUNTS
from gpuwarden.documents.reader import read_data_file
from gpuwarden.install.template_paths import shows_its_gpus, templates_of
from gpuwarden.json_values import JsonMap, dig
from gpuwarden.kube import kinds
from gpuwarden.kube.objects import NAME_LABEL
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, NAME
from gpuwarden.policy.compiled import Policy
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import MatchCondition, Objects, Pods, Rule

FIRST_MINOR_WITH_CONDITIONS = 28


def left_out(also: Iterable[str] = ()) -> list[str]:
    """The namespaces that are never judged."""
    return sorted({*namespaces.GPU_STACK, *namespaces.NETWORK, *also})


def outside_of(also: Iterable[str]) -> JsonMap:
    """A namespaceSelector for all namespaces but those that are left out."""
    return {"matchExpressions": [{"key": NAME_LABEL, "operator": "NotIn", "values": left_out(also)}]}


def entry_of(webhook: JsonMap) -> str:
    """The name in admission.yaml of the entry that a registered webhook was made from."""
    return str(webhook["name"]).partition(".")[0]


def _workload_rule(group: str, resources: list[str]) -> JsonMap:
    return {"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}


def _object_rules() -> list[JsonMap]:
    """The webhook's rules for the kinds that we judge and that hold no pod."""
    subjects = (check.subject for rule in RULES.values() for check in rule.checks)
    judged = dict.fromkeys(kind for subject in subjects if isinstance(subject, Objects) for kind in subject.kinds)
    by_group: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for kind in judged:
        by_group.setdefault((kind.group, tuple(sorted(kind.versions))), []).append(kind.plural)
    return [
        {**_workload_rule(group, plurals), "apiVersions": list(versions)}
        for (group, versions), plurals in by_group.items()
    ]


def _pods_needed(rules: Iterable[Rule], already_sent: Iterable[Rule] = ()) -> list[str]:
    """The rules' match conditions, as expressions of which any one is enough."""
    known = _match_conditions(already_sent)
    wanted = _match_conditions(rules)
    in_a_container = " || ".join(part for part in wanted.container if part not in known.container)
    parts = [part for part in wanted.pod if part not in known.pod]
    return [*parts, f"@CONTAINERS@.exists(cs, cs.exists(c, {in_a_container}))"] if in_a_container else parts


def _match_conditions(rules: Iterable[Rule]) -> MatchCondition:
    subjects = (check.subject for rule in rules for check in rule.checks)
    conditions = [subject.sent_if for subject in subjects if isinstance(subject, Pods) and subject.sent_if]
    return MatchCondition(
        pod=list(dict.fromkeys(part for condition in conditions for part in condition.pod)),
        container=list(dict.fromkeys(part for condition in conditions for part in condition.container)),
    )


def definition() -> JsonMap:
    """admission.yaml with all that is built in filled in. Only what a policy can change is left open."""
    table = read_data_file(__file__, "admission.yaml")
    on_by_default = [rule for rule in RULES.values() if rule.default != "off"]

    def filled(condition: str) -> str:
        for name, expression in reversed(table["expressions"].items()):
            condition = condition.replace(f"@{name}@", expression)
            condition = condition.replace("@RULES_NEED@", " || ".join(_pods_needed(on_by_default)))
        condition = condition.replace("@TEMPLATES@", templates_of("o")).replace("@SHOWS_ITS_GPUS@", shows_its_gpus())
        return " ".join(condition.split())

    by_group: dict[str, list[str]] = {}
    for kind in (*kinds.BUILT_IN, *kinds.CUSTOM):
        by_group.setdefault(kind.group, []).extend(kind.plurals)
    for entry in table["entries"]:
        if "condition" in entry:
            entry["condition"] = filled(entry["condition"])
        if entry["name"] == "workloads":
            entry["rules"] += _object_rules()
        if entry.get("takesWorkloads"):
            entry["rules"] += [_workload_rule(*each) for each in by_group.items()]
    further = {rule.id: _pods_needed([rule], on_by_default) for rule in RULES.values()}
    return {
        "resources": [family.regex for family in families.BUILT_IN],
        "excludedNamespaces": left_out(),
        "queueUsers": list(USUAL_ACCOUNTS),
        "firstMinorWithConditions": FIRST_MINOR_WITH_CONDITIONS,
        "switchedOn": {rule_id: filled(" || ".join(parts)) for rule_id, parts in further.items() if parts},
        "entries": table["entries"],
    }


class Registration(Struct, frozen=True):
    """The choices for a webhook that is called by URL. The chart makes the same entries from its values."""

    url: str
    ca_bundle: str  # base64
    name: str = NAME
    excluded_namespaces: Sequence[str] = (NAME,)
    has_conditions: bool = True
    fail_open: bool = False
    close_side_doors: bool = False
    close_workloads: bool = False

    def configurations(self, policy: Policy) -> list[JsonMap]:
        table = definition()
        return [
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": self.name},
                "webhooks": [
                    self._webhook(entry, phase, table, policy)
                    for entry in table["entries"]
                    if phase in entry["phases"] and self._registers(entry)
                ],
            }
            for phase, kind in CONFIGURATION_KINDS.items()
        ]

    def _registers(self, entry: JsonMap) -> bool:
        if entry.get("onlyIfClosed"):
            return self._fails_closed(entry)
        return self.has_conditions or not entry.get("needsConditions")

    def _fails_closed(self, entry: JsonMap) -> bool:
        values = {"closeSideDoors": self.close_side_doors, "closeWorkloads": self.close_workloads}
        closed = entry["failurePolicy"] == "Fail" or values.get(entry.get("closedBy", ""), False)
        return closed and self.has_conditions and not self.fail_open

    def _webhook(self, entry: JsonMap, phase: str, table: JsonMap, policy: Policy) -> JsonMap:
        custom = policy.workloads.custom if entry.get("takesWorkloads") else ()
        custom_rules = (
            _workload_rule(group, [plural])
            for group, plural in sorted({(k.group, p) for k in custom for p in k.plurals})
        )
        webhook = {
            "name": f"{entry['name']}.gpuwarden.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail" if self._fails_closed(entry) else "Ignore",
            "timeoutSeconds": entry["timeoutSeconds"],
            "clientConfig": {"url": f"{self.url.rstrip('/')}/{phase}", "caBundle": self.ca_bundle},
            "rules": [*entry["rules"], *custom_rules],
        }
        if phase == "mutate":
            webhook["reinvocationPolicy"] = "IfNeeded"
        if "objectSelector" in entry:
            webhook["objectSelector"] = entry["objectSelector"]
        else:
            webhook["namespaceSelector"] = outside_of(self.excluded_namespaces)
        if "condition" in entry and self.has_conditions:
            expression = _fill_condition(entry["condition"], table, policy)
            webhook["matchConditions"] = [{"name": "concerns-gpus", "expression": expression}]
        return webhook


def _fill_condition(condition: str, table: JsonMap, policy: Policy) -> str:
    """Fills in what `definition` leaves open."""
    resources = [*table["resources"], *sorted({family.regex for family in policy.families.custom})]
    switched_on = "".join(f"{part} || " for part in _switched_on(table, policy).values())
    pattern = "|".join(resources)
    condition = condition.replace("@SWITCHED_ON@", switched_on).replace("@PATTERN_SIZE@", str(len(pattern)))
    queue_users = json.dumps(sorted(policy.queue_controllers.plain), separators=(",", ":"))
    return condition.replace("@RESOURCES@", pattern).replace("@QUEUE_USERS@", queue_users)


def _switched_on(table: JsonMap, policy: Policy) -> dict[str, str]:
    return {rule_id: part for rule_id, part in table["switchedOn"].items() if policy.may_enable(RULES[rule_id])}


def missing_coverage(configuration: JsonMap, policy: Policy) -> Iterator[str]:
    """What the policy needs the API server to send, and this configuration does not."""
    hooks = {entry_of(hook): hook for hook in configuration["webhooks"]}

    def condition(entry: str) -> str | None:
        expression: str | None = dig(hooks, (entry, "matchConditions", 0, "expression"))
        return expression

    if (pods := condition("pods")) is not None:
        yield from (family.name for family in policy.families.custom if f"|{family.regex}" not in pods)
        table, sent = definition(), condition("other-pods") or ""
        sends_every_pod = "(true ||" in sent or "|| true ||" in sent
        for rule_id, part in _switched_on(table, policy).items():
            if not sends_every_pod and f"{_fill_condition(part, table, policy)} ||" not in sent:
                yield f"{'every pod' if part == 'true' else 'further pods'} (for {rule_id})"
    rules = [rule for hook in hooks.values() for rule in hook.get("rules", ())]
    # The kinds in our own table count too: we pass over what an operator makes, trusting that its owner was sent.
    for kind in (*kinds.CUSTOM, *policy.workloads.custom):
        listed = {plural for rule in rules if kind.group in rule["apiGroups"] for plural in rule["resources"]}
        if listed.isdisjoint(kind.plurals):
            yield f"{kind.plurals[0]}.{kind.group}"

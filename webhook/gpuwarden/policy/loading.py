"""Reads policy and inventory files, and reports every error in them at once."""

import base64
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.inventory.nodes import pools_from_node_list
from gpuwarden.cluster.inventory.pool import PoolSpec
from gpuwarden.dates import utc_today
from gpuwarden.documents.folders import is_document, walk
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.documents.typed import Converter, TooManyProblemsError, camel
from gpuwarden.json_values import MISSING, Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.kind_names import KindName
from gpuwarden.kube.selectors import label_text
from gpuwarden.limits import MAX_NODE_LIST_BYTES
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.custom_rules import CustomRuleReader
from gpuwarden.policy.exemption_limits import check_exemption_limits
from gpuwarden.policy.files import PROJECT_KIND, Enforcement, InventoryFile, PolicyFile, PolicySpec
from gpuwarden.policy.layer import Exemption, Layer, RuleChange, on_one_line
from gpuwarden.policy.misplaced_keys import without_keys_of_rules, without_node_fields
from gpuwarden.policy.named_kinds import NamedKinds
from gpuwarden.policy.typed_options import options_holding
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import PLAIN_MODES, Mode, Options, Rule, is_custom
from gpuwarden.wording import quote, unknown

TEST_KIND = "GPUPolicyTest"
KINDS = ("GPUPolicy", "GPUInventory", TEST_KIND, PROJECT_KIND)

StrPath = str | os.PathLike[str]


def load_policy(*paths: StrPath, nodes: StrPath | None = None, enforcement: Enforcement | None = None) -> Policy:
    """Load policy and inventory files or folders, and optionally a node list. Raises InputError."""
    return compile_policy(read_sources(paths), None if nodes is None else read_node_list(nodes), enforcement)


def load_policy_and_cluster(
    policies: Iterable[StrPath],
    nodes: StrPath | None,
    cluster: Iterable[StrPath],
    enforcement: Enforcement | None = None,
) -> tuple[Policy, ClusterSnapshot]:
    """What --policy, --nodes and --cluster give. Raises InputError."""
    policy = load_policy(*policies, nodes=nodes, enforcement=enforcement)
    return policy, load_cluster(*cluster)


def read_node_list(path: StrPath) -> Source:
    return Source.read(os.fspath(path), MAX_NODE_LIST_BYTES)


def read_sources(paths: Iterable[StrPath]) -> list[Source | Problem]:
    sources: dict[str, Source | Problem] = {}
    for path in [os.fspath(each) for each in paths]:
        for file in walk(path) if os.path.isdir(path) else [path]:  # noqa: PTH112
            if isinstance(file, Problem):
                sources[file.file] = file
                continue
            try:
                sources[os.path.realpath(file)] = Source.read(file)
            except InputError as error:
                sources[file] = error.problems[0]
    return list(sources.values())


def configmap_sources(configmap: JsonMap) -> Iterator[Source]:
    """The files as a pod that mounts the ConfigMap would find them."""
    files = {name: as_text(text).encode() for name, text in as_map(configmap.get("data")).items()}
    files |= {name: base64.b64decode(as_text(text)) for name, text in as_map(configmap.get("binaryData")).items()}
    return (Source.decode(name, data) for name, data in files.items() if is_document(name))


def compile_policy(
    sources: Iterable[Source | Problem],
    nodes: Source | None = None,
    enforcement: Enforcement | None = None,
    *,
    most_problems: int | None = None,
    strict: bool = False,
) -> Policy:
    """Compiles the files, or raises InputError. Reading stops at `most_problems`, as each one's hint takes time.

    `strict` is for a policy that is being written. It also refuses the parts of a custom rule that can never apply,
    which must not stop a stored policy from loading.
    """
    loader = _Loader(most_problems)
    try:
        for source in sources:
            if isinstance(source, Problem):
                loader.problems.append(source)
            else:
                loader.read(source)
        loader.custom_rules.check_names()
        loader.kinds.check_spelling(loader.layers)
        if strict and not loader.problems:  # a faulty file may be the one that adds a model or a kind
            loader.kinds.check_all_hold_pods(loader.layers)
            loader.custom_rules.check_models(Policy(loader.layers))
    except TooManyProblemsError:
        raise InputError(*dict.fromkeys(loader.problems + loader.other_objects)) from None
    loader.check_options_are_given()
    loader.problems += check_exemption_limits(loader.layers, utc_today())
    loader.problems += [each for each in loader.other_objects if not loader.is_fixture(each.file)]
    seen: list[PoolSpec] = []
    try:
        seen = pools_from_node_list(nodes) if nodes else []
    except InputError as error:
        loader.problems += error.problems
    if loader.problems:
        raise InputError(*sorted(set(loader.problems), key=lambda each: (each.file, each.line or 0, each.message)))
    return Policy(loader.layers, loader.pools, seen, enforcement=enforcement)


class _Loader(Struct):
    most_problems: int | None
    layers: list[Layer] = []
    pools: list[PoolSpec] = []
    problems: list[Problem] = []
    changes: list[tuple[Rule, RuleChange]] = []
    # These are errors, unless a policy test or a project beside them names their file or its folder.
    other_objects: list[Problem] = []
    fixtures: set[Path] = field(default_factory=set)
    files_by_name: dict[tuple[str, str], str] = {}
    custom_rules: CustomRuleReader = field(default_factory=CustomRuleReader)
    kinds: NamedKinds = field(default_factory=NamedKinds)

    def is_fixture(self, file: str) -> bool:
        path = Path(os.path.abspath(file))  # noqa: PTH100 - resolve() would fail on a loop of links
        return not self.fixtures.isdisjoint((path, *path.parents))

    def read(self, source: Source) -> None:
        if not source.text.strip():
            self.problems.append(Problem(source.name, 1, "is empty; write a GPUPolicy in it, or delete it"))
        for document in read_documents(source):
            if isinstance(document, Problem):
                self.problems.append(document)
            else:
                self._read_document(document)
            if self.most_problems is not None and len(self.problems) + len(self.other_objects) >= self.most_problems:
                raise TooManyProblemsError

    def _read_document(self, document: Document) -> None:
        converter = Converter(document, self.problems, most=self.most_problems)
        value = as_map(document.value)
        kind = value.get("kind")
        if kind in (TEST_KIND, PROJECT_KIND):
            folder = Path(document.source.name).parent
            named = [dig(case, ("file",)) for case in as_list(dig(value, ("spec", "cases")))]
            named += [dig(value, ("spec", "nodes")), *as_list(dig(value, ("spec", "cluster")))]
            self.fixtures |= {Path(os.path.abspath(folder / name)) for name in named if as_text(name)}  # noqa: PTH100
        if kind in (TEST_KIND, PROJECT_KIND, "Kustomization") or "$schema" in value:
            return  # these lie beside policies
        if kind not in KINDS:
            missing = "is no GPUPolicy or GPUInventory: it has no kind"
            self.other_objects.append(document.problem(("kind",), unknown("kind", kind, KINDS) if kind else missing))
            return
        converter.refuse_duplicates()
        name = str(dig(value, ("metadata", "name"), ""))
        if name and (kind, name) in self.files_by_name:
            converter.fail(("metadata", "name"), f"{quote(name)} is also a {kind} in {self.files_by_name[kind, name]}")
        self.files_by_name[kind, name] = document.source.name
        if kind == "GPUPolicy":
            self._read_policy(converter)
        elif (inventory := converter.convert(value, InventoryFile)) is not MISSING and inventory.spec:
            self.pools += inventory.spec.pools

    def _read_policy(self, converter: Converter) -> None:
        document = converter.document
        file = converter.convert(without_keys_of_rules(converter), PolicyFile)
        custom_rules = list(self.custom_rules.read(converter, file, self.kinds))
        changes = dict(self._read_rules(converter))
        for at, exemption in enumerate(as_list(dig(document.value, ("spec", "exemptions")))):
            for position, rule_id in enumerate(as_list(as_map(exemption).get("rules"))):
                if rule_id != "*":
                    self._may_be_a_rule(converter, ("spec", "exemptions", at, "rules", position), rule_id)
        if file is MISSING:
            return
        spec = file.spec or PolicySpec()
        exemptions = [
            Exemption(each, document.problem(("spec", "exemptions", at), ""), spec.expires)
            for at, each in enumerate(spec.exemptions)
        ]
        expires_line = document.problem(("spec", "expires"), "").line if spec.expires else None
        self.layers.append(
            Layer(file.metadata.name, document.source.name, spec, changes, exemptions, custom_rules, expires_line)
        )

    def _may_be_a_rule(self, converter: Converter, path: KeyPath, rule_id: Json) -> bool:
        if is_custom(as_text(rule_id)):
            self.custom_rules.must_be_defined(converter, path, rule_id)
        elif str(rule_id) not in RULES:
            converter.fail(path, unknown("rule", rule_id, RULES))
            return False
        return True

    def _read_rules(self, converter: Converter) -> Iterator[tuple[str, RuleChange]]:
        for rule_id, given in as_map(dig(converter.document.value, ("spec", "rules"))).items():
            path: KeyPath = ("spec", "rules", rule_id)
            if not self._may_be_a_rule(converter, path, rule_id):
                continue
            rule = RULES.get(rule_id)
            modes, option_type = (rule.modes, rule.options) if rule else (PLAIN_MODES, Options)
            options, mode = dict(as_map(given)), None
            if type(given) is not dict:
                mode = _read_mode(converter, rule_id, modes, given, path)
            elif "mode" in options:
                mode = _read_mode(converter, rule_id, modes, options.pop("mode"), (*path, "mode"))
            raw_help = options.pop("help", None)
            own_help = "" if raw_help is None else converter.convert(raw_help, str, (*path, "help"))
            raw_quiet = options.pop("quiet", None)
            quiet = None if raw_quiet is None else converter.convert(raw_quiet, bool, (*path, "quiet"))
            placed = without_node_fields(converter, path, rule, options) if rule else options
            checked = converter.convert(placed, option_type, path)
            if len(placed) == len(options) and MISSING not in (checked, mode, own_help, quiet):
                values = {
                    name: getattr(checked, name) for name in option_type.__struct_fields__ if camel(name) in options
                }
                for key in options_holding(option_type, KindName) if options else ():
                    self.kinds.add(converter, (*path, key), map(label_text, as_list(options.get(key))))
                change = RuleChange(mode, values, converter.document.problem(path, ""), on_one_line(own_help), quiet)
                if rule and not change.only_changes_messages:
                    self.changes.append((rule, change))
                yield rule_id, change

    def check_options_are_given(self) -> None:
        """Refuses a rule that is on without an option that it needs: a cap with no number would do nothing."""
        given = {rule.id for rule, change in self.changes if change.gives_any(rule.one_of)}
        for rule, change in self.changes:
            if rule.one_of and change.mode != "off" and rule.id not in given:
                keys = list(map(camel, rule.one_of))
                needed = f"one of the options {', '.join(keys)}" if len(keys) > 2 else f"the option {' or '.join(keys)}"
                self.problems.append(replace(change.place, message=f"{rule.id} needs {needed}"))


def _read_mode(converter: Converter, rule_id: str, modes: tuple[Mode, ...], given: Json, path: KeyPath) -> Json:
    mode = "off" if given is False else given  # YAML reads a bare off as false
    if mode in modes:
        return mode
    if given == "quiet":
        hint = "to keep its fixes from authors, write {quiet: true}"
        if "fix" not in modes:
            hint = "to keep its findings from authors, write audit"
        return converter.fail(path, f'"quiet" is no mode; {hint}')
    if given == "fix" or not isinstance(given, str):
        reason = f"{rule_id} has no fix" if given == "fix" else f"{quote(given)} is no mode"
        return converter.fail(path, f"{reason}; write one of {', '.join(modes)}")
    return converter.fail(path, unknown("mode", given, modes))

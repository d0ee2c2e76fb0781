"""Reads a Flux HelmRelease: which chart it installs, and with which values."""

import re
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.manifests import Manifest
from gpuwarden.kube.objects import name_of, namespace_of
from gpuwarden.offline.paths import shown
from gpuwarden.offline.render.gitops import (
    Checkout,
    Declared,
    Parameter,
    UnjudgedError,
    is_kind,
    not_found,
    parse_parameter,
    spec_of,
    values_at,
    version_text,
)
from gpuwarden.offline.render.helm import Chart, InlineValues

# Gives the object of a kind, name and namespace, if exactly one is known.
Lookup = Callable[[str, str, str], Manifest | None]

SOURCE_KINDS = ("HelmRepository", "OCIRepository", "GitRepository", "HelmChart")
_OWN_REPOSITORY = "flux-system"  # as `flux bootstrap` names it
_LONGEST_NAME = 53
_NO_SOURCE = "the chart's source is not in the files, or several differ"


def is_helm_release(manifest: Manifest) -> bool:
    return is_kind(manifest, "helm.toolkit.fluxcd.io", "HelmRelease")


def is_flux_kustomization(manifest: Manifest) -> bool:
    return is_kind(manifest, "kustomize.toolkit.fluxcd.io", "Kustomization")


def patches_values(kustomization: Manifest, release: Manifest) -> bool:
    """Whether one of a Flux Kustomization's own patches may change this HelmRelease's values."""
    for entry in map(as_map, as_list(spec_of(kustomization).get("patches"))):
        text, target = as_text(entry.get("patch")), as_map(entry.get("target"))
        name = as_text(target.get("name"))
        may_be_named = name == name_of(release.value) or not re.fullmatch(r"[\w-]+", name)  # it may be a pattern
        if may_be_named and "values" in text and (target.get("kind") == "HelmRelease" or "HelmRelease" in text):
            return True
    return False


def may_be_this_repository(name: str, source: Manifest | None, checkout: Checkout) -> bool:
    """Whether the GitRepository of a name may be this one. `source` is its object, if that is known."""
    return name == _OWN_REPOSITORY or not source or checkout.may_be_at(as_text(spec_of(source).get("url")))


def declared_by_release(release: Manifest, lookup: Lookup, checkout: Checkout) -> Declared:
    """Raises UnjudgedError or MissingPathError."""
    return _ReleaseReader(release, lookup, checkout).read()


def _shortened(name: str) -> str:
    """A release's name, which Flux ends with a hash if it is too long for Helm."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:40]}-{sha256(name.encode(errors='replace')).hexdigest()[:12]}"


class _ReleaseReader:
    def __init__(self, release: Manifest, lookup: Lookup, checkout: Checkout) -> None:
        self._release, self._lookup, self._checkout = release, lookup, checkout
        self._spec, self._namespace = spec_of(release), namespace_of(release.value) or ""
        self._read_from: list[Manifest] = []

    def read(self) -> Declared:
        if self._spec.get("postRenderers"):
            raise UnjudgedError("post-renderers change the objects, and we run none")
        chart, files = self._chart()
        target, name = as_text(self._spec.get("targetNamespace")), name_of(self._release.value)
        return Declared(
            chart,
            files is not None,
            [*(files or ()), *self._values()],
            _shortened(as_text(self._spec.get("releaseName")) or (f"{target}-{name}" if target else name)),
            target or self._namespace or None,
            self._read_from,
        )

    def _referred(self, reference: JsonMap) -> Manifest | None:
        namespace = as_text(reference.get("namespace")) or self._namespace
        found = self._lookup(as_text(reference.get("kind")), as_text(reference.get("name")), namespace)
        self._read_from += [found] if found else []
        return found

    def _chart(self) -> tuple[Chart, Sequence[str] | None]:
        """The chart, and its values files if it is in this repository."""
        if not (reference := as_map(self._spec.get("chartRef"))):
            return self._chart_of(self._release, ("spec", "chart", "spec"))
        if not (source := self._referred(reference)):
            raise UnjudgedError(_NO_SOURCE)
        spec = spec_of(source)
        if source.value["kind"] == "HelmChart":
            return self._chart_of(source, ("spec",))
        url, ref = as_text(spec.get("url")), as_map(spec.get("ref"))
        if "://" not in url:
            raise UnjudgedError(_NO_SOURCE)
        if digest := as_text(ref.get("digest")):
            return Chart(f"{url}@{digest}"), None
        return Chart(url, version=version_text(ref.get("semver") or ref.get("tag"))), None

    def _chart_of(self, holder: Manifest, at: KeyPath) -> tuple[Chart, Sequence[str] | None]:
        spec = as_map(dig(holder.value, at))
        reference, name = as_map(spec.get("sourceRef")), as_text(spec.get("chart"))
        if holder is not self._release:  # a HelmChart's source lies beside it
            reference = {**reference, "namespace": namespace_of(holder.value)}
        source = self._referred(reference)
        url = as_text(spec_of(source).get("url")) if source else ""
        files = [as_text(each) for each in as_list(spec.get("valuesFiles"))]
        if reference.get("kind") == "GitRepository":
            if not may_be_this_repository(as_text(reference.get("name")), source, self._checkout):
                raise UnjudgedError("the chart is in another git repository")
            if not (folder := self._checkout.chart_at(name)):
                raise not_found("chart", holder, (*at, "chart"), is_sure=self._surely_lacks(source, name))
            found = [self._checkout.find(each) for each in files]
            if not all(found) and not spec.get("ignoreMissingValuesFiles"):
                index = found.index(None)
                is_sure = self._surely_lacks(source, files[index])
                raise not_found("values file", holder, (*at, "valuesFiles", index), is_sure=is_sure)
            return Chart(shown(folder)), [shown(each) for each in found if each]
        if not ("://" in url and name):
            raise UnjudgedError(_NO_SOURCE)
        if set(files) - {"values.yaml"}:
            raise UnjudgedError("a values file lies inside a remote chart")
        version = version_text(spec.get("version"))
        if url.startswith("oci://"):
            return Chart(f"{url.rstrip('/')}/{name}", version=version), None
        return Chart(name, url, version), None

    def _surely_lacks(self, source: Manifest | None, path: str) -> bool:
        spec = spec_of(source) if source else {}
        ref = as_map(spec.get("ref"))
        if spec.get("include") or ref.keys() - {"branch"}:  # it has other repositories' files, or is pinned
            return False
        return self._checkout.surely_lacks(path, as_text(spec.get("url")), str(ref.get("branch") or ""))

    def _values(self) -> Iterator[InlineValues | Parameter]:
        """In Flux's order: `valuesFrom`, then `values`, and last whatever has a `targetPath`."""
        parameters = []
        for reference in map(as_map, as_list(self._spec.get("valuesFrom"))):
            holder = self._referred(reference) if reference.get("kind") == "ConfigMap" else None
            path = ("data", as_text(reference.get("valuesKey")) or "values.yaml")
            if not holder or not isinstance(text := dig(holder.value, path), str):
                raise UnjudgedError("some values come from a Secret, or from a ConfigMap that is not in the files")
            if key := as_text(reference.get("targetPath")):
                is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
                parameters.append(
                    parse_parameter(key, text[1:-1] if is_quoted else text, holder, path, is_string=is_quoted)
                )
            else:
                yield from values_at(holder, path)
        yield from values_at(self._release, ("spec", "values"))
        yield from parameters

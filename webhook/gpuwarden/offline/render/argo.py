"""Reads an Argo CD Application: which charts it installs, and with which values."""

from collections.abc import Iterator

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.manifests import Manifest
from gpuwarden.kube.objects import name_of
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
from gpuwarden.wording import quote


def is_application(manifest: Manifest) -> bool:
    return is_kind(manifest, "argoproj.io", "Application")


def source_paths(application: Manifest) -> list[KeyPath]:
    """Where its sources are. With `sources`, Argo CD ignores `source`."""
    count = len(as_list(spec_of(application).get("sources")))
    return [("spec", "sources", at) for at in range(count)] or [("spec", "source")]


def destination_of(application: Manifest) -> str | None:
    return as_text(dig(application.value, ("spec", "destination", "namespace"))) or None


def applies_as_written(source: JsonMap, checkout: Checkout) -> bool:
    """Whether a source may be in this repository, and has no patch or plugin of its own."""
    options = as_map(source.get("kustomize"))
    is_changed = options.get("patches") or options.get("components") or source.get("plugin") is not None
    return not is_changed and checkout.may_be_at(as_text(source.get("repoURL")))


def declared_by_source(application: Manifest, at: KeyPath, checkout: Checkout) -> Declared | None:
    """The release of one source, or None if that is no chart. Raises UnjudgedError or MissingPathError."""
    source = as_map(dig(application.value, at))
    url, name, path = (as_text(source.get(key)) for key in ("repoURL", "chart", "path"))
    helm, version = as_map(source.get("helm")), version_text(source.get("targetRevision"))
    if any(source.get(key) is not None for key in ("plugin", "kustomize", "directory")) and not name:
        return None
    folder = checkout.chart_at(path) if path and not name and checkout.may_be_at(url) else None
    if folder:
        chart = Chart(shown(folder))
    elif url.startswith("oci://") and (name or helm):
        is_whole = not name or url.rstrip("/").endswith(f"/{name}")
        chart = Chart(url if is_whole else f"{url.rstrip('/')}/{name}", version=version)
    elif name:
        chart = Chart(name, url, version) if "://" in url else Chart(f"oci://{url.rstrip('/')}/{name}", "", version)
    elif helm and path and checkout.may_be_at(url):
        raise not_found("chart", application, (*at, "path"), is_sure=_surely_lacks(source, path, checkout))
    elif helm:
        raise UnjudgedError("the chart is in another git repository")
    else:
        return None
    if helm.get("fileParameters"):
        raise UnjudgedError("fileParameters are not read")
    files = _value_files(application, at, path if folder else None, checkout)
    return Declared(
        chart,
        folder is not None,
        [*files, *_written_values(application, (*at, "helm"))],
        as_text(helm.get("releaseName")) or name_of(application.value),
        as_text(helm.get("namespace")) or destination_of(application),
    )


def _surely_lacks(source: JsonMap, path: str, checkout: Checkout) -> bool:
    return checkout.surely_lacks(path, as_text(source.get("repoURL")), str(source.get("targetRevision") or ""))


def _value_files(application: Manifest, at: KeyPath, chart_path: str | None, checkout: Checkout) -> Iterator[str]:
    own = as_map(dig(application.value, at))
    helm = as_map(own.get("helm"))
    sources = [as_map(dig(application.value, each)) for each in source_paths(application)]
    ours = {f"${each.get('ref')}": each for each in sources if checkout.may_be_at(as_text(each.get("repoURL")))}
    for index, name in enumerate(map(as_text, as_list(helm.get("valueFiles")))):
        first, _, rest = name.partition("/")
        if first in ours:
            path = rest
        elif chart_path is None and name == "values.yaml":  # the chart's defaults
            continue
        elif "://" in name:  # it may hold a token
            raise UnjudgedError("a values file is named by an address")
        elif chart_path is None or "$" in name:
            raise UnjudgedError(f"the values file {quote(name)} is in another source, or its name holds a variable")
        else:
            path = name if name.startswith("/") else f"{chart_path}/{name}"
        if any(mark in path for mark in "*?["):
            raise UnjudgedError("values files are named by a pattern")
        if found := checkout.find(path):
            yield shown(found)
        elif not helm.get("ignoreMissingValueFiles"):
            is_sure = _surely_lacks(ours.get(first, own), path, checkout)
            raise not_found("values file", application, (*at, "helm", "valueFiles", index), is_sure=is_sure)


def _written_values(application: Manifest, at: KeyPath) -> Iterator[InlineValues | Parameter]:
    """`valuesObject` takes the place of `values`, and `parameters` win over both."""
    helm = as_map(dig(application.value, at))
    yield from values_at(application, (*at, "values" if helm.get("valuesObject") is None else "valuesObject"))
    for index, parameter in enumerate(map(as_map, as_list(helm.get("parameters")))):
        value, path = parameter.get("value"), (*at, "parameters", index, "value")
        text = "" if value is None else str(value)
        yield parse_parameter(
            as_text(parameter.get("name")), text, application, path, is_string=bool(parameter.get("forceString"))
        )

"""A folder of the user's own control plane programs, which KUBEBUILDER_ASSETS names as it does for envtest."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from gpuwarden.documents.problems import UserError
from gpuwarden.wording import clip, listing, quote

VARIABLE = "KUBEBUILDER_ASSETS"
_REQUIRED = ("etcd", "kube-apiserver", "kubectl")  # all that `setup-envtest` puts there
_VERSION_SECONDS = 60


def own_folder() -> Path | None:
    """The folder, or None if the variable is not set. Raises UserError if it lacks a program that we must have."""
    if not (named := os.environ.get(VARIABLE)):
        return None
    folder = Path(named).absolute()
    if not folder.is_dir():
        raise UserError(f"{VARIABLE} names {folder}, which is no folder; unset it to have Kubernetes downloaded")
    if absent := missing_from(folder, _REQUIRED):
        raise UserError(f"{VARIABLE} names {folder}, which has no {' or '.join(absent)}")
    if locked := [name for name in _REQUIRED if not os.access(folder / name, os.X_OK)]:
        raise UserError(f"{VARIABLE} names {folder}, where {listing(locked)} may not be run; use `chmod +x`")
    return folder


def missing_from(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if not (folder / name).is_file()]


def version_in(folder: Path) -> str:
    """The version of the folder's API server, such as 1.37."""
    program = folder / "kube-apiserver"
    try:
        result = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_SECONDS, check=False
        )
    except OSError as error:
        raise UserError(f"cannot run {program}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"`{program} --version` gave no answer in {_VERSION_SECONDS} seconds") from None
    said = (result.stdout + result.stderr).decode(errors="replace").strip()
    if not (match := re.search(r"Kubernetes v(1\.[0-9]+)", said)):
        raise UserError(f"`{program} --version` names no version of Kubernetes: {quote(clip(said, 200))}")
    return match[1]

"""Fetches programs from conda-forge, once, into the user's cache."""

import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuwarden.documents.problems import UserError

DEFAULT_KUBERNETES = "1.34"
_PLATFORMS = {
    ("Linux", "x86_64"),
    ("Linux", "aarch64"),
    ("Linux", "ppc64le"),
    ("Darwin", "x86_64"),
    ("Darwin", "arm64"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuwarden"


def control_plane(version: str = DEFAULT_KUBERNETES) -> Path:
    return fetch([f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"])


def fetch(specs: Sequence[str]) -> Path:
    """The folder that holds the packages' programs."""
    if (platform.system(), platform.machine()) not in _PLATFORMS:
        raise UserError(
            f"conda-forge has no Kubernetes control plane for {platform.system()} on {platform.machine()}; "
            "run the sandbox on Linux (WSL will do). `gpuwarden check` works everywhere"
        )
    import fcntl

    prefix = cache_folder() / f"{specs[0].replace('=', '-')}-{hashlib.sha256(' '.join(specs).encode()).hexdigest()[:8]}"
    finished = prefix / ".finished"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            if importlib.util.find_spec("rattler") is None:
                raise UserError("the sandbox needs the extra `sandbox`: in the checkout, run pip install '.[sandbox]'")
            shutil.rmtree(prefix, ignore_errors=True)
            print(f"Fetching {', '.join(specs)} from conda-forge into {prefix} (once)", file=sys.stderr)
            # In a process of its own, as the installer's threads would outlive it and trouble a fork.
            command = [sys.executable, "-m", "gpuwarden.install.sandbox.download", str(prefix), *specs]
            result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
            if result.returncode:
                raise UserError(
                    f"cannot get {', '.join(specs)} for this platform from conda-forge: {result.stdout.strip()}"
                )
            finished.touch()
    return prefix / "bin"

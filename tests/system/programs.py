"""The browser and the editor."""

import platform
import shutil

from gpuwarden.install.sandbox.programs import fetch
from tests.node import debian


def chromium():
    """The command that starts it: the machine's own, or else Debian's, unpacked into the user's cache."""
    if installed := shutil.which("chromium"):
        return [installed]
    root = debian.unpacked("chromium", ("chromium", "chromium-common"))
    libraries = root / f"usr/lib/{platform.machine()}-linux-gnu"
    return ["env", f"LD_LIBRARY_PATH={libraries}:{libraries / 'pulseaudio'}", root / "usr/lib/chromium/chromium"]


def neovim():
    return fetch(["nvim=0.12"]) / "nvim"

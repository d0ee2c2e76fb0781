"""The rules. Importing a module of this package registers the rules in it."""

import os
from importlib import import_module

from gpuwarden.rules.base import REGISTRY, Rule

for _file in sorted(os.listdir(__path__[0])):  # noqa: PTH208 - pkgutil costs start-up time
    if _file.endswith(".py") and not _file.startswith(("_", ".")):
        import_module(f"{__name__}.{_file[:-3]}")

RULES: dict[str, Rule] = dict(sorted(REGISTRY.items()))

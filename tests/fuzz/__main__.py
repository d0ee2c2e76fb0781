"""Fuzzes one target, guided by coverage. Run by scripts/fuzz."""

import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gpuwarden"]):
    from gpuwarden.cli import export, inventory, policy  # noqa: F401 - or they would be imported uninstrumented
    from tests.fuzz.mangling import mangle
    from tests.fuzz.targets import TARGETS

name, *flags = sys.argv[1:] or [""]
if name not in TARGETS:
    sys.exit(f"error: name a target: {', '.join(TARGETS)}")
holds, seeds = TARGETS[name]
corpus = Path(".cache/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for at, text in enumerate(seeds):
    (corpus / f"seed-{at}").write_text(text)


def mutate(data, most, seed):
    chance = random.Random(seed)
    if chance.random() < 0.15:
        return atheris.Mutate(data, most)
    return mangle(data.decode(errors="ignore"), chance.choice(seeds), chance).encode()[:most]


defaults = ["-max_total_time=300", "-max_len=16000", "-timeout=10", f"-artifact_prefix={corpus}-"]
atheris.Setup(
    [name, str(corpus), *defaults, *flags], lambda data: holds(data.decode(errors="ignore")), custom_mutator=mutate
)
atheris.Fuzz()

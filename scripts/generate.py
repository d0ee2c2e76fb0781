"""The files that are derived from the code. Run through scripts/generate."""

import sys
from collections.abc import Callable
from pathlib import Path

from gpuwarden.policy.schema import schema_text
from gpuwarden.report.rule_pages import reference

ROOT = Path(__file__).resolve().parent.parent

GENERATED: dict[str, Callable[[], str]] = {
    "docs/rules.md": reference,
    "docs/schema.json": schema_text,
}


def main() -> int:
    stale = []
    for name, make in GENERATED.items():
        path, text = ROOT / name, make()
        if not path.exists() or path.read_text() != text:
            stale.append(name)
            if "--check" not in sys.argv:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
    if stale and "--check" in sys.argv:
        print(f"stale: {', '.join(stale)}; run scripts/generate", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

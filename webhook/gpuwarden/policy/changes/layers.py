"""Changes to where, when and in what order a policy holds. What follows from them is listed by rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuwarden.policy.changes.change import SettingChange, identity, plain
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.layer import Layer

LAYER_KEYS = ("match", "priority", "expires", "help")


def layer_changes(old: Policy, new: Policy, effects: Sequence[SettingChange]) -> Iterator[SettingChange]:
    """The changes to each policy's own keys. `effects` are all other changes, which tell whether these loosen."""
    before, after = ({layer.name: layer for layer in side.layers} for side in (old, new))
    verdicts = defaultdict(set)
    for effect in effects:
        verdicts[effect.policy].add(effect.loosens)
    for name, layer in after.items():
        if name in before:
            yield from _of_layer(before[name], layer, verdicts[name])
    removed, added = (
        {_match_and_expiry(layer): layer for name, layer in mine.items() if name not in theirs and layer.spec.expires}
        for mine, theirs in ((before, after), (after, before))
    )
    for key, layer in (removed | added).items():
        if (key in removed) != (key in added):  # else it is only renamed
            was, now = (plain(layer.spec.expires) if key in side else None for side in (removed, added))
            yield SettingChange("expires", was, now, loosens=False, policy=layer.name)


def _of_layer(old: Layer, new: Layer, verdicts: set[bool | None]) -> Iterator[SettingChange]:
    for key in LAYER_KEYS:
        was, now = getattr(old.spec, key), getattr(new.spec, key)
        if was == now:
            continue
        loosens: bool | None = False
        if key != "help" and verdicts - {False}:
            is_sole_cause = replace(old.spec, **{key: now}) == new.spec
            loosens = True if is_sole_cause and True in verdicts else None
        yield SettingChange(key, plain(was), plain(now), loosens, policy=new.name)


def _match_and_expiry(layer: Layer) -> str:
    return identity(plain([layer.spec.match, layer.spec.expires]))

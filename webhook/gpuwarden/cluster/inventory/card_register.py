"""The annotations in which the device plugins of HAMi and Volcano list a node's physical cards."""

import msgspec
from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, as_map, as_text

VOLCANO_CARDS = "volcano.sh/vgpu-number"
# Stands for the memory of the cards in a register that we cannot read.
UNKNOWN_MEMORY = 0
_VOLCANO_REGISTER = "volcano.sh/node-vgpu-register"
_HAMI_REGISTERS = ("hami.io/node-nvidia-register", "4pd.io/node-nvidia-register")  # the newer name first


class _Card(Struct):
    count: int = 0
    devmem: int = UNKNOWN_MEMORY


def _cards(register: str) -> list[_Card]:
    """A register is a JSON list, or `id,count,memory,...:` for each card."""
    try:
        if register.lstrip().startswith("["):
            return msgspec.json.decode(register, type=list[_Card])
        records = (record.split(",") for record in register.split(":") if record.strip())
        return [_Card(int(count), int(memory)) for _, count, memory, *_ in records]
    except (ValueError, msgspec.DecodeError, RecursionError):
        return [_Card()]


def card_memory(annotations: Json, allocatable: JsonMap) -> tuple[int, ...]:
    """Largest first. A plugin that was removed leaves its annotation behind, so the resources say which is in use."""
    keys = (_VOLCANO_REGISTER,) if VOLCANO_CARDS in allocatable else _HAMI_REGISTERS
    register = next(filter(None, (as_text(as_map(annotations).get(key)) for key in keys)), "")
    sizes = (card.devmem if 0 < card.devmem < 1 << 31 else UNKNOWN_MEMORY for card in _cards(register))
    return tuple(sorted(sizes, reverse=True))


def stable_registers(annotations: Json) -> dict[str, str] | None:
    """The registers alone, without what comes and goes in them, such as a card's health."""
    registers = {
        key: "".join(f"{at},{card.count},{card.devmem}:" for at, card in enumerate(_cards(register)))
        for key in (*_HAMI_REGISTERS, _VOLCANO_REGISTER)
        if (register := as_text(as_map(annotations).get(key)))
    }
    return registers or None

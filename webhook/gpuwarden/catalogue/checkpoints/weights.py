"""The size of the one set of weights that a server loads, from the files' headers or else their sizes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import filter as matching
from functools import partial

import msgspec
from msgspec import Struct

from gpuwarden.catalogue.checkpoints.config import Config
from gpuwarden.catalogue.checkpoints.files import MOST_BYTES, CheckpointError, Files, json_object
from gpuwarden.json_values import as_map, as_text
from gpuwarden.regex import regex

# A repository often holds its weights several times over. These are the sets, in the order of preference.
_SETS = (
    ("model.safetensors.index.json", "model.safetensors"),
    ("consolidated.safetensors.index.json", "consolidated.safetensors"),
    ("pytorch_model.bin.index.json", "pytorch_model.bin"),
)
_SHARD = regex(r"-\d+-of-\d+\.")
_LAYER = regex(r"(?:model\.)?(?:language_model\.)?(?:model\.)?layers\.(\d{1,9})\.")
_LENGTH_BYTES = 8
_READERS = 8


class UnknownSizeError(Exception):
    """Why the size of the weights cannot be told. The rest of the row is still good."""


class Weights(Struct, frozen=True):
    size: int
    dtype: str


class _Tensor(Struct, frozen=True):
    dtype: str
    data_offsets: tuple[int, int]

    @property
    def size(self) -> int:
        return self.data_offsets[1] - self.data_offsets[0]


def weigh(files: Files, config: Config) -> Weights:
    names, indexed_tensors = _one_set(files)
    with ThreadPoolExecutor(_READERS) as pool:
        headers = list(pool.map(partial(_header, files), names))
    if None not in headers:
        return _from_headers({name: tensor for header in headers for name, tensor in (header or {}).items()}, config)
    if not config.dtype:
        raise UnknownSizeError("config.json gives no dtype, and the weights have no header to give one")
    size = sum(files.sizes()[name] for name in names)
    if config.ties_embedding and any(map(_is_output_layer, indexed_tensors)):
        size -= config.embedding_values * (4 if config.dtype == "float32" else 2)
    return Weights(max(size, 0), config.dtype)


def _one_set(files: Files) -> tuple[list[str], list[str]]:
    """The files of the first whole set of weights, and the tensors that its index names, if it has one."""
    present = files.sizes()
    missing = []
    for index_name, single in _SETS:
        if index_name in present:
            index = as_map(as_map(files.json(index_name)).get("weight_map"))
            shards = sorted(set(map(as_text, index.values())))
            absent = [f"{index_name} names {shard}, which is missing" for shard in shards if shard not in present]
            if shards and not absent:
                return shards, list(index)
            missing += absent or [f"{index_name} names no files"]
        if single in present:
            return [single], []
    # Quantizers name a single file as they like.
    others = [name for name in matching(present, "*.safetensors") if "/" not in name and "adapter" not in name]
    if len(others) == 1 and not missing and not _SHARD.search(others[0]):
        return others, []
    if missing:
        raise UnknownSizeError(missing[0])
    raise UnknownSizeError("no index says which files are the weights" if others else "it holds no weights")


def _header(files: Files, name: str) -> dict[str, _Tensor] | None:
    """The tensors in a safetensors file. None for another format, and for a Git LFS pointer."""
    if not name.endswith(".safetensors") or (start := files.start(name, _LENGTH_BYTES)) is None:
        return None
    end = _LENGTH_BYTES + int.from_bytes(start, "little")
    damaged = CheckpointError(f"{name}: is cut short, or is not a safetensors file")
    if end > min(MOST_BYTES, files.sizes()[name]):
        raise damaged
    header = json_object(name, (files.start(name, end) or b"")[_LENGTH_BYTES:])
    header.pop("__metadata__", None)
    try:
        tensors = msgspec.convert(header, dict[str, _Tensor])
    except msgspec.ValidationError:
        raise damaged from None
    room = files.sizes()[name] - end
    if not all(0 <= each.data_offsets[0] <= each.data_offsets[1] <= room for each in tensors.values()):
        raise damaged
    return tensors


def _from_headers(tensors: dict[str, _Tensor], config: Config) -> Weights:
    """The size and dtype of the tensors that a server loads.

    Servers cast float32 to 16 bits. If most bytes are float32, the dtype says so and the reader of the row halves the
    size. If only some are, they are halved here.
    """
    loaded = list(_loaded(tensors, config))
    size = sum(tensor.size for tensor in loaded)
    wide = sum(tensor.size for tensor in loaded if tensor.dtype == "F32")
    if wide > size / 2:
        return Weights(size, "float32")
    # Servers cast a config's float32 too, so it must not halve files that have 16 bits already.
    return Weights(size - wide // 2, "" if config.dtype == "float32" else config.dtype)


def _loaded(tensors: dict[str, _Tensor], config: Config) -> Iterator[_Tensor]:
    """The tensors that a server loads: all but the second copy of a tied embedding, and the draft layers."""
    embeddings = {tensor.size for name, tensor in tensors.items() if "embed" in name or "wte" in name}
    for name, tensor in tensors.items():
        is_copy = config.ties_embedding and _is_output_layer(name) and tensor.size in embeddings
        layer = _LAYER.match(name) if config.has_draft_layers else None
        is_draft = name.removeprefix("model.").startswith("mtp") or (layer and int(layer[1]) >= config.layers)
        if not is_copy and not is_draft:
            yield tensor


def _is_output_layer(name: str) -> bool:
    return name.endswith("lm_head.weight")

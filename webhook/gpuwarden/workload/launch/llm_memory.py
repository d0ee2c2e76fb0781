"""The GPU memory that a served LLM takes on each card: the least that it can start with, and an ample amount."""

from msgspec import Struct

from gpuwarden.catalogue.llms import Llm
from gpuwarden.workload.launch.served_llm import ServedLlm, Split

GIB = 2**30
# A server may skip some of a checkpoint, such as draft layers or a second copy of a tied embedding.
_SHARE_LOADED, _BYTES_SKIPPED = 0.95, GIB
# What a remedy leaves for activations and graphs. Logs show from 0.4 to 7.5 GiB, more for larger weights.
_ROOM_BY_WEIGHTS, _ROOM_ON_A_CARD = 0.1, 2 * GIB
_USABLE_SHARE = 0.94  # of a card's memory as sold
USUAL_FRACTION = 0.9
_SHORTEST_USEFUL, _LONGEST_KNOWN = 4096, 10 * 2**20  # tokens
_VALUES_OF_A_LARGE_LLM = 80 * 2 * 8 * 128  # cached for one token by Llama 70B
# The size of a quantized build, as a share of the 16-bit one. Its embeddings stay as they are.
FP8_BUILD, FOUR_BIT_BUILD = 0.57, 0.38


class Load(Struct, frozen=True):
    """What a server puts on its cards."""

    llm: Llm
    weights: float  # bytes, on all the cards together
    length: int  # the tokens that the KV cache must hold, at least
    most_length: int  # the same, at most
    cache_bits: int
    fraction: float  # the share of each card's memory that it may take
    split: Split

    @property
    def cards(self) -> int:
        """Those among which one copy of the weights is shared. Data parallel ranks share a sparse LLM's experts."""
        return self.split.cards // self.split.data if self.llm.dense else self.split.cards

    def cache_on_a_card(self, length: int) -> float:
        """The least bytes of KV cache that a request of this length takes on each card."""
        layers = self.llm.layers if self.llm.cache_layers is None else self.llm.cache_layers
        return length * layers * _values_in_a_layer(self) * self.cache_bits / 8


def _values_in_a_layer(load: Load) -> float:
    """Those that a card caches for one token. A tensor rank keeps one KV head or more, or a whole latent cache."""
    llm, split = load.llm, load.split
    values = llm.latent_dim or (llm.kv_heads and 2 * max(llm.kv_heads // split.tensor, 1) * llm.head_dim)
    return values / (split.pipeline * split.context)


def least_load(served: ServedLlm, split: Split) -> Load | None:
    """The load, with each unknown at the value that is kindest to the author. None if nothing can be said of it."""
    llm = served.llm
    if not llm.weight_bytes or served.launch.is_given(served.spec.less_memory_with):
        return None
    weights = llm.weight_bytes * _scale_of_weights(served)
    return Load(
        llm, weights, served.length_to_fit, _most_length(served), _cache_bits(served), served.most_fraction, split
    )


def least_weights(stored: float) -> float:
    """The bytes of a checkpoint that a server is sure to load."""
    return max(stored * _SHARE_LOADED - _BYTES_SKIPPED, 0)


def least_card(load: Load, *, with_cache: bool = True) -> float:
    """The MiB of the smallest card on which it may start. Overhead has no floor, so it counts as nothing."""
    weights = least_weights(load.weights) / load.cards
    return (weights + load.cache_on_a_card(load.length * with_cache)) / load.fraction / 2**20


def ample_card(load: Load) -> float:
    """The MiB, as sold, of a card on which it starts with room to spare."""
    cache = _ample_for_a_token(load) * (load.most_length or _SHORTEST_USEFUL)
    return (_beside_cache(load) + cache) / _usable_share(load) / 2**20


def ample_length(load: Load, card_memory: int) -> int:
    """A length below its own, as a power of two, that leaves room to spare on a card of these MiB. 0 if none does."""
    room = card_memory * 2**20 * _usable_share(load) - _beside_cache(load)
    surely_accepted = load.llm.max_length or load.llm.default_length or _SHORTEST_USEFUL
    tokens = min(int(room / _ample_for_a_token(load)), load.most_length - 1, surely_accepted)
    return 1 << tokens.bit_length() - 1 if tokens >= _SHORTEST_USEFUL else 0


def _ample_for_a_token(load: Load) -> float:
    """The bytes of KV cache on each card. Where the table cannot tell, every layer caches, as a large LLM's does."""
    values = (load.llm.cache_layers or load.llm.layers) * _values_in_a_layer(load)
    return (values or _VALUES_OF_A_LARGE_LLM / (load.split.tensor * load.split.pipeline)) * (load.cache_bits or 16) / 8


def _most_length(served: ServedLlm) -> int:
    """The longest that the request which must fit may be. 0 if none must."""
    if served.is_too_long:
        return served.llm.max_length if served.spec.length_must_fit else 0
    if served.value_of(served.spec.length) or served.launch.is_given(served.spec.less_cache_with):
        return served.length_to_fit
    return (served.llm.max_length or _LONGEST_KNOWN) if served.spec.length_must_fit == "always" else 0


def _beside_cache(load: Load) -> float:
    return load.weights * (1 + _ROOM_BY_WEIGHTS) / (load.split.tensor * load.split.pipeline) + _ROOM_ON_A_CARD


def _usable_share(load: Load) -> float:
    return _USABLE_SHARE * min(load.fraction, USUAL_FRACTION)


def _scale_of_weights(served: ServedLlm) -> float:
    """The least size of the weights once loaded, as a share of their files."""
    llm, method = served.llm, served.quantization
    if llm.quantization:  # told another method, it may quantize them further
        return 1 if method and (llm.quantization in method or method.endswith(("marlin", "wna16"))) else 0.5
    stored_bits = 32 if llm.dtype == "float32" else 16
    if method != "":
        return (8 if method and "8" in method and "4" not in method else 4) / stored_bits
    dtype = served.launch.setting("dtype")
    return (32 if dtype and dtype.text in ("float32", "float") else 16) / stored_bits


def _cache_bits(served: ServedLlm) -> int:
    """The fewest bits of a value in the KV cache. Some types go down to 3, so an unknown one counts as 0."""
    value = served.value_of(served.spec.cache_dtype)
    if value is None or value.text in ("auto", "bfloat16", "float16"):
        return served.llm.cache_bits
    return 8 if value.text and value.text.startswith("fp8") else 0


def divides_heads(llm: Llm, ranks: int) -> bool:
    """Whether tensor parallelism of this size divides the attention heads, as far as those are known."""
    return not llm.attention_heads % ranks and _divides_kv_heads(llm, ranks)


def _divides_kv_heads(llm: Llm, ranks: int) -> bool:
    """Whether each rank gets as many KV heads as the next, or each head is copied to as many ranks."""
    return bool(llm.latent_dim) or not llm.kv_heads % ranks or not ranks % llm.kv_heads

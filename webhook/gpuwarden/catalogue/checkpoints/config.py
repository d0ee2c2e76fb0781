"""What a checkpoint's config says of it. A figure that cannot be told is left out, so that no rule relies on it."""

import math

from gpuwarden.catalogue.llms import MOST, Llm
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig

_TEXT_CONFIGS = (("text_config",), ("language_config",), ("llm_config",), ("thinker_config", "text_config"))
_LENGTH_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "seq_length",
    "model_max_length",
    "max_target_positions",
    "max_sequence_length",
    "max_seq_length",
    "seq_len",
)
_KV_HEAD_KEYS = ("n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num", "num_attention_groups")
_DECODERS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "ChatGLMModel")

# Model types whose cache is understood. Another may share or shrink its cache in a way that its config does not show.
# In these, each head has its own keys and values unless the config says otherwise.
_MULTI_HEAD = frozenset({"bloom", "gpt2", "gpt_neox", "gptj", "llama", "opt", "phi", "qwen"})
# In these, each layer caches every token unless the config gives a window or lists the layers.
_UNIFORM = _MULTI_HEAD | {
    *("chatglm", "glm4", "glm4_moe", "glm4_moe_lite", "glm_moe_dsa"),
    *("deepseek_v2", "deepseek_v3", "deepseek_v32", "kimi_k2"),
    *("granite", "granitemoe", "ministral3", "mistral", "mixtral", "phi3", "phimoe"),
    *("qwen2", "qwen2_moe", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_vl", "qwen3_vl_moe"),
    *("cohere", "falcon", "gemma", "gpt_bigcode", "internlm2", "minimax_m2", "olmo2", "smollm3", "starcoder2"),
}
# In these, only some layers do, and the config says which.
_MIXED = frozenset(
    {"gemma2", "gemma3", "gpt_oss", "granitemoehybrid", "llama4", "nemotron_h", "qwen3_next", "qwen3_5", "qwen3_5_moe"}
)
# One layer in so many has no window, where the config does not say.
_FULL_LAYER_INTERVALS = {"gemma2": 2, "gemma3": 6}


def _number(value: Json) -> float:
    """The value if it is a number from 1 to the most that a row holds, or 0."""
    return value if type(value) in (int, float) and 1 <= value <= MOST else 0


def _count(values: JsonMap, *keys: str) -> int:
    """The first of these keys that holds a usable whole number, or 0."""
    return next((int(number) for key in keys if (number := _number(values.get(key))) and number % 1 == 0), 0)


class Config:
    """config.json, with ModelOpt's hf_quant_config.json and Sentence Transformers' sentence_bert_config.json."""

    def __init__(self, whole: JsonMap, modelopt: Json = None, sentences: Json = None) -> None:
        self._whole = whole
        self._modelopt = as_map(modelopt)
        self._sentences = as_map(sentences)
        self._text = next(filter(None, (as_map(dig(whole, path)) for path in _TEXT_CONFIGS)), whole)
        self._type = as_text(self._text.get("model_type")).removesuffix("_text")

    def row(self, name: str) -> Llm:
        """The row for this config. It lacks the size of the weights, which only their files tell."""
        latent_dim = self._latent_dim()
        cache_layers = min(self._cache_layers(), self.layers)
        shortest, longest = self._lengths()
        return Llm(
            id=name,
            dtype=self.dtype,
            quantization=self.quantization,
            dense=self._is_dense(),
            layers=self.layers,
            attention_heads=self._heads(),
            kv_heads=0 if latent_dim else self._kv_heads(),
            head_dim=0 if latent_dim else self._head_dim(),
            latent_dim=latent_dim,
            cache_layers=None if cache_layers == self.layers else cache_layers,
            cache_bits=self._cache_bits(),
            max_length=longest,
            default_length=None if shortest == longest else shortest,
        )

    def _either(self, *keys: str) -> Json:
        """The first value given for one of these keys, at the top or in the text model's config."""
        values = (part.get(key) for part in (self._whole, self._text) for key in keys)
        return next((value for value in values if value is not None), None)

    @property
    def dtype(self) -> str:
        return as_text(self._either("dtype", "torch_dtype")).removeprefix("torch.")

    @property
    def layers(self) -> int:
        return _count(self._text, "num_hidden_layers", "num_layers", "n_layer", "n_layers") or len(self._layer_kinds())

    @property
    def ties_embedding(self) -> bool:
        """Whether the output layer is the input embedding over again. Transformers omits the key when it is."""
        return self._either("tie_word_embeddings") is not False

    @property
    def embedding_values(self) -> int:
        return _count(self._text, "vocab_size") * self._width()

    @property
    def has_draft_layers(self) -> bool:
        """Whether layers for speculative decoding are numbered on from the model's own."""
        return bool(self.layers and _count(self._text, "num_nextn_predict_layers"))

    @property
    def quantization(self) -> str:
        settings = self._quantization_settings()
        if method := as_text(settings.get("quant_method")):
            return method.lower().replace("compressed_tensors", "compressed-tensors")
        if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
            return "bitsandbytes"
        if self._modelopt or dig(settings, ("producer", "name")) == "modelopt":
            return "modelopt"
        return "unknown" if settings else ""

    def _quantization_settings(self) -> JsonMap:
        return as_map(self._either("quantization_config", "compression_config", "quantization"))

    def _cache_bits(self) -> int:
        """The fewest bits in which a server may cache a value, unless a flag says otherwise."""
        # Servers choose an 8-bit cache for DeepSeek's sparse attention.
        bits = [8 if _count(self._text, "index_topk") else 16]
        for outer in (self._quantization_settings(), self._modelopt):
            for settings in (outer, as_map(outer.get("quantization"))):
                if algorithm := as_text(settings.get("kv_cache_quant_algo")).lower():
                    bits.append(16 if algorithm == "none" else 8 if "8" in algorithm else 4)
                if scheme := settings.get("kv_cache_scheme") or settings.get("kv_cache_quant_config"):
                    bits.append(8 if scheme == "FP8" else _count(as_map(scheme), "num_bits") or 4)
        return min(bits)

    def _is_dense(self) -> bool:
        """Whether it is of a type that we know, and its config has no word of experts."""
        keys = " ".join((self._type, *map(str, self._text)))
        return self._type in _UNIFORM | _MIXED and "expert" not in keys and "moe" not in keys

    def _width(self) -> int:
        return _count(self._text, "hidden_size", "n_embd", "n_embed", "d_model")

    def _heads(self) -> int:
        return _count(self._text, "num_attention_heads", "n_head", "n_heads")

    def _kv_heads(self) -> int:
        text = self._text
        if self._type in ("falcon", "gpt_bigcode") and not text.get("new_decoder_architecture"):
            return 1 if text.get("multi_query", True) else self._heads()
        given = _count(text, *_KV_HEAD_KEYS) or _count(as_map(text.get("attn_config")), "kv_n_heads")
        return given or (self._heads() if self._type in _MULTI_HEAD else 0)

    def _head_dim(self) -> int:
        if given := _count(self._text, "head_dim", "attention_head_dim", "kv_channels"):
            return min(given, _count(self._text, "v_head_dim") or given)
        # These types have a default of their own, which a config may leave out.
        if not self._heads() or self._type.startswith(("gemma", "qwen3", "gpt_oss")):
            return 0
        return self._width() // self._heads()

    def _latent_dim(self) -> int:
        rank = _count(self._text, "kv_lora_rank")
        return rank and min(rank + _count(self._text, "qk_rope_head_dim"), MOST)

    def _layer_kinds(self) -> list[Json]:
        text = self._text
        listed = as_list(text.get("layer_types")) or as_list(text.get("layers_block_type"))
        return listed or list(as_text(text.get("hybrid_override_pattern")))

    def _window(self) -> int:
        return 0 if self._text.get("use_sliding_window") is False else _count(self._text, "sliding_window")

    def _is_decoder(self) -> bool:
        if self._either("is_causal") is False or self._either("use_bidirectional_attention"):
            return False
        return any(as_text(name).endswith(_DECODERS) for name in as_list(self._either("architectures")))

    def _cache_layers(self) -> int:
        """How many layers surely cache every token of a request."""
        if not self._is_decoder() or self._type not in _UNIFORM | _MIXED:
            return 0
        if kinds := self._layer_kinds():
            return sum(kind in ("full_attention", "attention", "*") for kind in kinds[: self.layers])
        if self._type in _UNIFORM:
            return 0 if 0 < self._window() < (self._lengths()[1] or MOST) else self.layers
        interval = _count(self._text, "full_attention_interval", "sliding_window_pattern", "nope_layer_interval")
        interval = interval or _FULL_LAYER_INTERVALS.get(self._type, 0)
        return self.layers // interval if interval else as_list(self._text.get("no_rope_layers")).count(0)

    def _ropes(self) -> list[JsonMap]:
        """The settings of rotary positions: one for the model, or one for each kind of layer."""
        given = [as_map(self._text.get(key)) for key in ("rope_scaling", "rope_parameters")]
        return [rope for settings in given for rope in (settings, *map(as_map, settings.values())) if rope]

    def _lengths(self) -> tuple[int, int]:
        """The least that a version of vLLM takes unasked, and the most that it or SGLang accepts. 0 if unknown."""
        written = [length for key in _LENGTH_KEYS if (length := _count(self._text, key))]
        if not written:
            return 0, 0
        written += filter(None, (_count(self._sentences, "max_seq_length"), _count(self._whole, *_LENGTH_KEYS)))
        defaults, limits = list(written), list(written)
        for rope in self._ropes():
            kind = rope.get("rope_type", rope.get("type"))
            factor = _number(rope.get("factor")) or 1
            original = _count(rope, "original_max_position_embeddings")
            if kind in ("longrope", "su"):
                defaults.append(_count(self._text, "original_max_position_embeddings") or original)
            if kind == "yarn" and original:
                # Older versions of vLLM take this in place of the written length.
                defaults.append(int(original * factor))
                limits.append(math.ceil(original * factor))
            elif kind != "llama3":
                limits.append(math.ceil(max(written) * factor))
        if self._type in _FULL_LAYER_INTERVALS:
            defaults.append(self._window())  # older versions of vLLM cannot mix kinds of layer, and stop at the window
        return min(defaults), max(limits) if max(limits) <= MOST else 0

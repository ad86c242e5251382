"""Rebuilds a tokenizer from the tables in a GGUF file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gguf import TokenType
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from hexir.dialect.op import require
from hexir.errors import HexirError, warn
from hexir.generation.text_format import TextFormat

_PREFIX = "tokenizer.ggml."
_SPACE = "\u2581"

# GGUF only names the way that text is split before BPE. These are the patterns behind the names.
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"'s|'t|'re|'ve|'m|'ll|'d"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s+(?!\S)|\s+"
_WORD, _LINES = rf"(?i:{_CONTRACTION})|{_LEAD}\p{{L}}+", rf"\s*[\r\n]+|{_SPACES}"
_GPT2 = rf"{_CONTRACTION}| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|{_SPACES}"
_LLAMA3 = rf"{_WORD}|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_LINES}"
_QWEN2 = rf"{_WORD}|\p{{N}}|{_SIGNS}[\r\n]*|{_LINES}"
_TEKKEN = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|\p{{N}}|{_SIGNS}[\r\n/]*|{_LINES}"
_SPLITS = {
    "gpt-2": [_GPT2],
    "smollm": [r"\p{N}", _GPT2],
    "tekken": [_TEKKEN],
    **{name: [_LLAMA3] for name in ("llama-bpe", "llama3", "llama-v3")},
    **{name: [_QWEN2] for name in ("qwen2", "deepseek-r1-qwen")},
}

# A file has room for few stop tokens, so llama.cpp also stops at these.
_ENDS = ("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>")


def read_text_format(keys: Mapping[str, Any]) -> TextFormat:
    """The logits do not depend on the tokenizer, so one that is not understood is only left out."""
    tables = {k.removeprefix(_PREFIX): v for k, v in keys.items() if k.startswith(_PREFIX)}
    ids = {k.removesuffix("_token_id"): v for k, v in tables.items() if k.endswith("_token_id")}
    stops = frozenset(ids[k] for k in ("eos", "eot", "eom") if type(ids.get(k)) is int)
    if "tokens" not in tables:
        return TextFormat(stop_tokens=stops)
    try:
        named = {f"{k}_token": tables["tokens"][ids[k]] for k in ("bos", "eos") if k in ids}
        tokenizer = _tokenizer(tables)
    except Exception as error:  # The library raises no class of its own.
        cause = error if isinstance(error, HexirError) else f"its tokenizer is damaged: {error!r}"
        warn(f"the module will take token ids but not text, as {cause}")
        return TextFormat(stop_tokens=stops)
    added = tokenizer.get_added_tokens_decoder()
    stops |= {index for index, token in added.items() if token.content in _ENDS}
    template = keys.get("tokenizer.chat_template")
    require(isinstance(template, str | None), "'tokenizer.chat_template' must be text")
    return TextFormat(tokenizer.to_str(), template, named, stops)


def _tokenizer(tables: Mapping[str, Any]) -> Tokenizer:
    model, tokens = tables.get("model"), tables["tokens"]
    require(model in ("gpt2", "llama"), f"{_PREFIX}model = {model!r} is not supported")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = (_byte_level if model == "gpt2" else _sentencepiece)(tables, vocabulary)
    tokenizer.add_tokens(
        [
            AddedToken(token, normalized=False, special=kind != TokenType.USER_DEFINED)
            for token, kind in zip(tokens, tables.get("token_type", ()), strict=False)
            if kind in (TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNKNOWN)
        ]
    )
    by_default = model == "llama" or _SPLITS[tables["pre"]] in ([_LLAMA3], [_TEKKEN])
    if tables.get("add_bos_token", by_default) and "bos_token_id" in tables:
        first = [("BOS", tables["bos_token_id"])]
        tokenizer.post_processor = processors.TemplateProcessing("BOS $A", special_tokens=first)
    return tokenizer


def _byte_level(tables: Mapping[str, Any], vocabulary: dict[str, int]) -> Tokenizer:
    name = tables.get("pre")
    require(name in _SPLITS, f"{_PREFIX}pre = {name!r} is not supported")
    patterns = _SPLITS[str(name)]
    merges = [tuple(merge.split(" ")) for merge in tables["merges"]]
    prefers_whole_words = patterns in ([_LLAMA3], [_TEKKEN])
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=prefers_whole_words))
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentencepiece(tables: Mapping[str, Any], vocabulary: dict[str, int]) -> Tokenizer:
    """SentencePiece joins the neighbours that make the best-scoring token, which BPE can do too."""
    ranked = sorted(vocabulary, key=lambda token: -tables["scores"][vocabulary[token]])
    merges = [
        (token[:cut], token[cut:])
        for token in ranked
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    ]
    unknown = tables["tokens"][tables.get("unknown_token_id", 0)]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token=unknown, byte_fallback=True))
    prefix = _SPACE if tables.get("add_space_prefix", True) else ""
    tokenizer.normalizer = normalizers.Sequence(
        [*map(normalizers.Prepend, prefix), normalizers.Replace(" ", _SPACE)]
    )
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=len(prefix))])
    return tokenizer

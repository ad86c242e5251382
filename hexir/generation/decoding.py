"""`hexir.generate`, and the loop that it shares with `hexir-chat`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from hexir.errors import HexirError, needing, warn
from hexir.generation.sampling import TEMPERATURE, TOP_K, TOP_P, Sampler, require_count
from hexir.host import Module, Session
from hexir.hxb.dtypes import Array

if TYPE_CHECKING:
    from hexir.generation.codec import Codec, Messages

# A longer prompt is fed in parts, which bounds the memory of its activations.
_CHUNK = 512


@dataclass
class _Cache:
    """The tokens whose keys and values a session held at one of its revisions."""

    revision: int = -1
    tokens: list[int] = field(default_factory=list)


_CACHES: WeakKeyDictionary[Session, _Cache] = WeakKeyDictionary()
_CODECS: WeakKeyDictionary[Module, Codec] = WeakKeyDictionary()


def generate(
    session: Session,
    prompt: str | Messages,
    *,
    max_tokens: int | None = None,
    temperature: float = TEMPERATURE,
    top_k: int = TOP_K,
    top_p: float = TOP_P,
    seed: int | None = None,
) -> Iterator[str]:
    """Yields a language model's answer, piece by piece, to a message or a list of them.

    The prompt is the whole conversation. What it shares with the session's last one is not
    computed again. A temperature of 0 is greedy; a `top_k` of 0 and a `top_p` of 1 keep all tokens.
    """
    if not isinstance(session, Session):
        given = type(session).__name__
        raise HexirError(f"generate takes a session, from module.session(), not {given}")
    sampler = Sampler(temperature, top_k, top_p, seed)
    codec = codec_of(session._module)
    tokens = codec.encode(prompt)
    return codec.decode(continuation(session, tokens, sampler, max_tokens), after=tokens)


def codec_of(module: Module) -> Codec:
    if module not in _CODECS:
        if not module._capacity or [port.name for port in module.inputs] != ["input_ids"]:
            raise HexirError(
                "the module is not a language model; compile one from GGUF or safetensors"
            )
        # Not the extra, which would bring the compiler to a machine that only runs modules.
        with needing('jinja2 "tokenizers<1"', "generating text"):
            from hexir.generation.codec import Codec
            from hexir.generation.text_format import TextFormat
        _CODECS[module] = Codec(TextFormat.from_metadata(module._metadata))
    return _CODECS[module]


def continuation(
    session: Session, prompt: Sequence[int], sampler: Sampler, max_tokens: int | None
) -> Iterator[int]:
    """The tokens that follow, up to a stop token, `max_tokens` or the end of the context."""
    stops, context = codec_of(session._module).format.stop_tokens, session._module._capacity
    require_count("the most tokens", 0 if max_tokens is None else max_tokens)
    if not prompt:
        raise HexirError("the prompt is empty")
    if len(prompt) > context:
        raise HexirError(
            f"the prompt has {len(prompt)} tokens, and the context holds {context}; "
            "shorten it, or compile the model with a larger -dim=context=N"
        )

    def follow(tokens: list[int]) -> Iterator[int]:
        for _ in itertools.count() if max_tokens is None else range(max_tokens):
            if len(tokens) > context:
                warn(f"the answer is cut short, as the context of {context} tokens is full")
                return
            tokens.append(sampler(_logits_after(session, tokens)))
            if tokens[-1] in stops:
                return
            yield tokens[-1]

    return follow(list(prompt))


def _logits_after(session: Session, tokens: list[int]) -> Array:
    """Feeds only the tokens that the session lacks, and at least the last."""
    cache = _CACHES.setdefault(session, _Cache())
    if cache.revision != session._revision:  # Something else has used the session.
        session.reset()
        cache.tokens = []
    held = cache.tokens
    try:
        if held != tokens[:-1]:
            pairs = zip(held, tokens[:-1], strict=False)
            del held[sum(itertools.takewhile(bool, (a == b for a, b in pairs))) :]
            session.rewind(len(held))
        for start in range(len(held), len(tokens), _CHUNK):
            chunk = tokens[start : start + _CHUNK]
            logits: Array = session.run({"input_ids": np.array([chunk], np.int64)})["logits"][0]
            held += chunk
    except BaseException:
        session.rewind(len(held))  # Ctrl-C may have come just after a run.
        raise
    finally:
        cache.revision = session._revision
    return logits

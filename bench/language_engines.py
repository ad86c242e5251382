"""Hexir and llama.cpp behind one interface. `language.py` runs each in a process of its own."""

import ctypes
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

CONTEXT = 4096
PROMPT = 512
TOKENS = 32
# For each case: the tokens already in the cache, the tokens of each timed call, and the calls.
CASES = {"token": (1, 1, TOKENS), "prompt": (0, PROMPT, 1), "deep": (2048, 1, TOKENS)}


class Hexir:
    def __init__(self, path: Path, threads: int) -> None:
        import hexir

        self.module = hexir.load(path, threads=threads)

    def session(self) -> Any:
        return self.module.session()

    def rewind(self, session: Any, length: int) -> None:
        session.rewind(length)

    def run(self, session: Any, tokens: Any) -> Any:
        return session.run({"input_ids": tokens[None]})["logits"][0]


class LlamaCpp:
    """Through its C interface, which leaves out the Python package's own loop and copies."""

    def __init__(self, path: Path, threads: int, flash_attention: bool) -> None:
        import llama_cpp

        self.c = c = llama_cpp
        c._logger.set_verbose(False)
        c.llama_backend_init()
        self.model = c.llama_model_load_from_file(bytes(path), c.llama_model_default_params())
        self.vocabulary = c.llama_vocab_n_tokens(c.llama_model_get_vocab(self.model))
        self.settings = c.llama_context_default_params()
        self.settings.n_ctx, self.settings.n_batch, self.settings.n_ubatch = CONTEXT, PROMPT, PROMPT
        self.settings.n_threads = self.settings.n_threads_batch = threads
        self.settings.flash_attn_type = int(flash_attention)
        self.settings.no_perf = True
        self.tokens = np.zeros(PROMPT, np.int32)
        self.pointer = self.tokens.ctypes.data_as(ctypes.POINTER(ctypes.c_int32))

    def session(self) -> Any:
        return self.c.llama_init_from_model(self.model, self.settings)

    def rewind(self, session: Any, length: int) -> None:
        self.c.llama_memory_seq_rm(self.c.llama_get_memory(session), 0, length, -1)

    def run(self, session: Any, tokens: Any) -> Any:
        self.tokens[: len(tokens)] = tokens
        if self.c.llama_decode(session, self.c.llama_batch_get_one(self.pointer, len(tokens))):
            raise RuntimeError("llama_decode failed")
        return np.ctypeslib.as_array(self.c.llama_get_logits_ith(session, -1), [self.vocabulary])


_engine: Any = None
_sessions: dict[str, Any] = {}


def start(kind: type, *arguments: object) -> None:
    global _engine
    _engine = kind(*arguments)


def seconds_a_call(case: str) -> float:
    held, size, calls = CASES[case]
    tokens = np.random.default_rng(0).integers(100, 30000, held + size * calls)
    if is_new := case not in _sessions:
        _sessions[case] = _engine.session()
    session = _sessions[case]
    for first in range(0, held if is_new else 0, PROMPT):
        _engine.run(session, tokens[first : min(first + PROMPT, held)])
    if is_new or size == 1:  # To allocate and page in, or to wake the threads.
        _engine.run(session, tokens[held : held + size])
        _engine.rewind(session, held)
    begin = time.perf_counter()
    for part in tokens[held:].reshape(calls, size):
        _engine.run(session, part)
    seconds = time.perf_counter() - begin
    _engine.rewind(session, held)
    return seconds / calls


def mean_divergence(passages: Sequence[Any], expected: Path) -> float:
    """KL from `expected`, the logits after each passage's first half and then after each token."""
    session, divergences = _engine.session(), []
    for tokens, reference in zip(passages, np.load(expected, mmap_mode="r"), strict=True):
        _engine.rewind(session, 0)
        parts = np.split(tokens, range(len(tokens) - len(reference) + 1, len(tokens)))
        for part, logits in zip(parts, reference, strict=True):
            p, q = _log_softmax(logits), _log_softmax(_engine.run(session, part))
            divergences.append(np.sum(np.exp(p) * (p - q)))
    return float(np.mean(divergences))


def _log_softmax(logits: Any) -> Any:
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())

"""Runs one tape on PyTorch's tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from hexir.dialect import ops
from hexir.dialect.types import BF16, BOOL
from hexir.frontend.pytorch.types import is_dense, memory_order
from hexir.frontend.tracing.tape import Input, Tape
from hexir.host import Module
from hexir.host.library import KEEP_ON_DEVICE
from hexir.host.memory import array_at
from hexir.host.streams import stream_handle
from hexir.jitting.modules import compiled
from hexir.torch_backend.packing import Packer
from hexir.torch_backend.settings import Settings
from hexir.torch_backend.tracer import Feed, Tracer


class Segment:
    """It is compiled when first run, since only then are the weights at hand."""

    def __init__(
        self,
        tracer: Tracer,
        results: Sequence[fx.Node],
        weights: Collection[fx.Node],
        settings: Settings,
    ) -> None:
        for node in results:
            tracer.add_result(node)
        self._tape, self._settings = tracer.tape, settings
        self._ports = tracer.tape.inputs
        self._senders = list(map(_sender, tracer.feeds, self._ports))
        self._receivers = [_receiver(node.meta["val"]) for node in results]
        examples = (node.meta["val"] for node in (*results, *(feed.node for feed in tracer.feeds)))
        self._gpu = next((x.device for x in examples if torch.is_tensor(x) and x.is_cuda), None)
        self._options = settings.options(
            self._gpu, {record.origin for record in self._tape.records}
        )

        # A table that is only looked up gains nothing from packing, unless it is to move or shrink.
        changes_tables = self._options.rules or self._options.auto or self._options.quantize
        tables = set() if changes_tables else _only_looked_up(self._tape)
        self._packed = [
            place
            for place, (feed, port) in enumerate(zip(tracer.feeds, self._ports, strict=True))
            if feed.node in weights and port not in tables and _can_pack(feed, port)
        ]
        self._loose = sorted(set(range(len(self._ports))) - set(self._packed))
        self._packer = Packer(self._pack, settings.threads)

    def run(self, *arguments: Any) -> list[torch.Tensor]:
        module = self._packer.module_for([arguments[place] for place in self._packed])
        places = self._loose if module else range(len(arguments))
        inputs = [self._senders[place](arguments[place]) for place in places]
        entry = (module or self._unpacked)._first
        if self._gpu is None:
            results = entry.call(inputs)
        else:
            stream = stream_handle(torch.cuda.current_stream(self._gpu))
            results = entry.call(inputs, stream, KEEP_ON_DEVICE)
        return [receive(x) for receive, x in zip(self._receivers, results, strict=True)]

    @functools.cached_property
    def _unpacked(self) -> Module:
        return self._settings.load(compiled(self._tape, self._options))

    def _pack(self, weights: Sequence[torch.Tensor]) -> Module:
        pairs = zip(self._packed, weights, strict=True)
        arrays = {self._ports[place].label: self._senders[place](x) for place, x in pairs}
        return self._settings.load(compiled(self._tape.with_constants(arrays), self._options))


def _can_pack(feed: Feed, port: Input) -> bool:
    """One on a GPU is read where it is, so that the card holds it once."""
    example = feed.node.meta["val"]
    return feed.size is None and port.type.is_static and example.is_cpu and is_dense(example)


def _only_looked_up(tape: Tape) -> set[ops.Op]:
    tables, others = set[int](), set[int]()
    for op, operands, *_ in tape.records:
        first = isinstance(op, ops.Gather)
        tables.update(operands[:first])
        others.update(operands[first:])
    return {tape.records[position].op for position in tables - others}


def _sender(feed: Feed, port: Input) -> Callable[[Any], Any]:
    """Turns an argument into what the port takes. It copies only a tensor that is not dense."""
    example, dtype = feed.node.meta["val"], port.type.dtype
    if feed.size:
        axis = feed.size.axis
        return lambda x: np.empty((x if axis is None else x.shape[axis], 0), BOOL)
    if not torch.is_tensor(example):
        return lambda x: np.array(x, dtype)
    order = memory_order(example)
    is_permuted, is_complex = list(order) != sorted(order), example.is_complex()

    def send(x: torch.Tensor) -> Any:
        x = (x.permute(order) if is_permuted else x).contiguous()
        x = torch.view_as_real(x) if is_complex else x
        if x.is_cuda:
            return x.detach()
        # Tensor.numpy would keep the caller from ever resizing the tensor.
        return array_at(x.data_ptr(), dtype, x.shape, x) if x.numel() else np.empty(x.shape, dtype)

    return send


def _receiver(example: Any) -> Callable[[Any], torch.Tensor]:
    """Turns a result into a tensor with the strides that eager would give it."""
    inverse = ops.Transpose(memory_order(example)).inverse().perm
    is_permuted, is_complex = list(inverse) != sorted(inverse), example.is_complex()
    strides = example.stride() if all(isinstance(n, int) for n in example.stride()) else None
    has_gaps, device = not is_dense(example), example.device

    def receive(array: Any) -> torch.Tensor:
        if not isinstance(array, np.ndarray):
            x = torch.from_dlpack(array).to(device)
        elif array.dtype == BF16:
            x = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        else:
            x = torch.from_numpy(array)
        x = x.flatten().view(example.dtype).view(x.shape[:-1]) if is_complex else x
        x = x.permute(inverse) if is_permuted else x
        if has_gaps:
            return x.new_empty_strided(x.shape, strides).copy_(x)
        # The stride of an axis of size 1 moves nothing, but tells PyTorch the memory format.
        x = x if strides in (None, x.stride()) else x.as_strided(x.shape, strides)
        return x if x._base is None else x.detach()

    return receive

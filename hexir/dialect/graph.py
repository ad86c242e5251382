"""Typed views of a module in the hexir dialect. The MLIR is the graph; a view only wraps it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from mlir import ir
from mlir.dialects import func

from hexir.dialect import attributes, locations, mlir_types, ops
from hexir.dialect.bounds import SizeClass, estimated
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Op
from hexir.dialect.types import Array, DType, TensorType
from hexir.dialect.weights import Weights
from hexir.errors import MAIN, HexirError

HOST = "cpu"
NAME = "hexir.name"

# MLIR's control flow wants a bare i1, and one type along every path; calls want `index` values.
# The ops that supply these are glue, which the views look through.
_GLUE = frozenset({"tensor.extract", "builtin.unrealized_conversion_cast"})
_TERMINATORS = frozenset({"func.return", "scf.yield", "scf.condition"})
_HIDDEN = _GLUE | _TERMINATORS
_CONTROL: dict[str, type[ops.Control]] = {c.name: c for c in (ops.If, ops.While, ops.Region)}


class Value:
    """A tensor."""

    # Passes make and hash millions of values and nodes, which dataclasses do at half the speed.
    __slots__ = ("mlir",)

    def __init__(self, mlir: ir.Value) -> None:
        self.mlir = mlir

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.mlir == other.mlir

    def __hash__(self) -> int:
        return hash(self.mlir)

    @property
    def type(self) -> TensorType:
        return mlir_types.type_from_mlir(self.mlir.type)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def producer(self) -> Node | None:
        """None for an input of a block."""
        owner = self.mlir.owner
        return None if isinstance(owner, ir.Block) else Node(owner.operation)

    @property
    def op(self) -> Op | None:
        producer = self.producer
        return producer.op if producer else None

    @property
    def users(self) -> list[Node]:
        """Takes time in proportion to their number."""
        return list(map(Node, dict.fromkeys([use.owner.operation for use in self.mlir.uses])))


class Node:
    """One use of an op."""

    __slots__ = ("_op", "mlir")

    def __init__(self, mlir: ir.Operation) -> None:
        self.mlir = mlir
        self._op: Op | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.mlir == other.mlir

    def __hash__(self) -> int:
        return hash(self.mlir)

    @property
    def op(self) -> Op:
        """Each view reads it once, so an older view does not see a change of attributes."""
        if self._op is None:
            found = self.mlir.attributes
            keys = found.keys()
            pairs = [(key, found[key]) for key in keys if key not in attributes.ANNOTATIONS]
            self._op = _decode(self.mlir.name, tuple(pairs))
        return self._op

    @property
    def operands(self) -> list[Value]:
        if self.mlir.name in ops.OPS:  # These take nothing from glue.
            return list(map(Value, self.mlir.operands))
        return _tensors(self.mlir.operands)

    @property
    def results(self) -> list[Value]:
        return list(map(Value, self.mlir.results))

    @property
    def result(self) -> Value:
        return Value(self.mlir.result)

    @property
    def bodies(self) -> list[Block]:
        if self.mlir.name not in _CONTROL:
            return []  # Iterating over no regions ends in a C++ exception, which is slow.
        blocks = [Block(region.blocks[0]) for region in self.mlir.regions]
        return blocks[1:] if self.mlir.name == ops.While.name else blocks

    @property
    def block(self) -> Block:
        return Block(self.mlir.block)

    @property
    def names(self) -> list[str]:
        """The source nodes that this one computes."""
        return locations.names(self.mlir.location)

    @property
    def device(self) -> str | None:
        return self.annotation("device")

    @property
    def has_effect(self) -> bool:
        if definition := ops.OPS.get(self.mlir.name):
            return definition.has_effect or definition is ops.State  # It may name a size.
        if isinstance(self.op, ops.Control) and self.op.defines:
            return True
        return any(node.has_effect for body in self.bodies for node in body.nodes)

    def annotation(self, key: str) -> str | None:
        found = self.mlir.attributes
        return str(found[key].value) if key in found else None

    def annotate(self, **annotations: str) -> None:
        for key, text in annotations.items():
            self.mlir.attributes[key] = ir.StringAttr.get(text)

    def unplace(self) -> None:
        self.unannotate("device", "reason", "by_size")

    def unannotate(self, *keys: str) -> None:
        found = self.mlir.attributes
        for key in keys:
            if key in found:
                del found[key]

    def set_op(self, op: Op) -> None:
        """Changes the attributes, in a way that leaves the result's type as it is."""
        found, encoded = self.mlir.attributes, attributes.encode(op)
        for key in attributes.encode(self.op).keys() - encoded.keys():
            del found[key]
        for key, attribute in encoded.items():
            found[key] = attribute
        self._op = op

    def set_operand(self, position: int, value: Value) -> None:
        _set_operand(self.mlir, position, value)

    def error(self, complaint: object) -> HexirError:
        place = locations.describe(self.mlir.location)
        return HexirError(f"{place}{': ' if place else ''}{self.mlir.name}: {complaint}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A refusal inside becomes this node's."""
        try:
            yield
        except HexirError as error:
            raise self.error(error) from None

    def replace(self, *values: Value) -> None:
        """Redirects the users of the results, then erases this node and what only it needed."""
        for result, value in zip(self.results, values, strict=True):
            assert result.type == value.type, f"{self.mlir.name}: {result.type} became {value.type}"
            result.mlir.replace_all_uses_with(value.mlir)
        self.erase()

    def erase(self) -> None:
        """Erases this unused node, and the producers that become dead."""
        pending = [self.mlir]
        while pending:
            operation = pending.pop()
            owners = (operand.owner for operand in operation.operands)
            producers = {o.operation: None for o in owners if not isinstance(o, ir.Block)}
            operation.erase()
            pending += [producer for producer in producers if Node(producer).is_dead]

    @property
    def is_dead(self) -> bool:
        for result in self.mlir.results:
            if next(result.uses, None) is not None:
                return False
        return not self.has_effect


@dataclass(frozen=True)
class Block:
    """Nodes in the order in which they run."""

    mlir: ir.Block

    @property
    def inputs(self) -> list[Value]:
        return [Value(argument) for argument in self.mlir.arguments]

    @property
    def nodes(self) -> list[Node]:
        return [Node(view.operation) for view in self.mlir.operations if view.name not in _HIDDEN]

    @property
    def terminator(self) -> Node:
        """Takes time in proportion to the block's length."""
        return Node(self.mlir.operations[-1].operation)

    @property
    def outputs(self) -> list[Value]:
        return self.terminator.operands

    @property
    def first(self) -> Node:
        """The place before which to build at the block's start. It may be the terminator."""
        return Node(self.mlir.operations[0].operation)

    def walk(self) -> Iterator[Node]:
        """Every node, with those of a body before their owner. The one in hand may be replaced."""
        for node in self.nodes:
            for body in node.bodies:
                yield from body.walk()
            yield node

    def find(self, *kinds: type[Op]) -> list[Node]:
        """The nodes of `walk` whose op is of one of these kinds. Quicker, as it decodes no op."""
        known = {**ops.OPS, **_CONTROL, ops.Dispatch.name: ops.Dispatch}
        return list(self._named({name for name in known if issubclass(known[name], kinds)}))

    def blocks(self) -> list[Block]:
        """This block and all inside it."""
        return [self, *(body for node in self.find(ops.Control) for body in node.bodies)]

    def _named(self, names: set[str]) -> Iterator[Node]:
        for view in self.mlir.operations:
            name = view.name
            if name in _CONTROL:
                for body in Node(view.operation).bodies:
                    yield from body._named(names)
            if name in names:
                yield Node(view.operation)


@dataclass
class Program:
    """A module whose function `main` is the model, and the weights that it refers to."""

    module: ir.Module
    weights: Weights = field(default_factory=Weights)
    # Of all the source's nodes, even those that left no op, such as an Identity.
    source_names: set[str] = field(default_factory=set)
    # Travels in the module's file, as a tokenizer does.
    metadata: dict[str, bytes] = field(default_factory=dict)
    # Its name among the entries of the module.
    entry: str = MAIN
    # The weights that another entry has too.
    shared: frozenset[Op] = frozenset()
    # Copies that are tuned for smaller inputs, the smallest first. They add no weights.
    smaller: list[Program] = field(default_factory=list)
    # In such a copy, the runs that it takes, unless an earlier one does.
    size_class: SizeClass | None = None
    # The ranges of sizes that are placed apart, but for the last. Each will be such a copy.
    size_classes: Sequence[SizeClass] = ()
    # Off where a budget has no room for the memory in which a GPU's blocks join their sums.
    has_workspaces: bool = True

    @staticmethod
    def create(inputs: Mapping[str, TensorType], *, imported: bool = False) -> Program:
        """A `main` with no nodes yet. `set_outputs` completes it."""
        module = ir.Module.create()
        if imported:
            module.operation.attributes["hexir.imported"] = ir.UnitAttr.get()
        with ir.InsertionPoint(module.body):
            main = func.FuncOp("main", (list(map(mlir_types.type_to_mlir, inputs.values())), []))
        with ir.InsertionPoint(main.add_entry_block()):
            func.ReturnOp([])
        if inputs:
            main.arg_attrs = _name_attributes(list(inputs))
        return Program(module)

    @cached_property
    def function(self) -> func.FuncOp:
        return ir.SymbolTable(self.module.operation)["main"]

    @property
    def main(self) -> Block:
        return Block(self.function.entry_block)

    @property
    def imported(self) -> bool:
        """Constant subgraphs are folded in an imported model, but not in one written by hand."""
        return "hexir.imported" in self.module.operation.attributes

    @property
    def input_names(self) -> list[str]:
        return self._names("arg_attrs", "arg", len(self.main.inputs))

    @property
    def output_names(self) -> list[str]:
        return self._names("res_attrs", "result", len(self.main.outputs))

    @property
    def bounds(self) -> dict[str, tuple[int, int]]:
        """The least and greatest value of each named size that has them."""
        found = self.module.operation.attributes
        pairs = found["hexir.bounds"] if "hexir.bounds" in found else []  # noqa: SIM401
        return {pair.name: (pair.attr[0].value, pair.attr[1].value) for pair in pairs}

    @bounds.setter
    def bounds(self, bounds: Mapping[str, tuple[int, int]]) -> None:
        pairs = {
            k: ir.ArrayAttr.get(list(map(mlir_types.dim_to_mlir, v))) for k, v in bounds.items()
        }
        if pairs:
            self.module.operation.attributes["hexir.bounds"] = ir.DictAttr.get(pairs)

    def estimate(self, size: Dim) -> int:
        """A size to tune for. No result may depend on it."""
        typical = self.size_class.typical if self.size_class else {}
        return estimated(size, self.bounds | {name: (n, n) for name, n in typical.items()})

    @property
    def variants(self) -> list[Program]:
        """Each computes the same, for any sizes. This one is the last."""
        return [*self.smaller, self]

    @property
    def gpus(self) -> set[str]:
        """The devices that its ops are placed on, less the CPU."""
        return {device for node in self.main.walk() if (device := node.device)} - {HOST}

    @property
    def states(self) -> list[ops.State]:
        found = (node.op for node in self.main.find(ops.State))
        return [op for op in found if isinstance(op, ops.State)]

    @property
    def capacities(self) -> dict[str, int]:
        """For each name of a length of state, the most that it can be."""
        return {op.length: op.shape[op.axis] for op in self.states if op.length}

    def remove_inputs(self, names: Collection[str]) -> None:
        """They must be unused. The signature is then made to agree with the others' types."""
        function, old_names = self.function, self.input_names
        for position in reversed(range(len(old_names))):
            if old_names[position] in names:
                function.entry_block.erase_argument(position)
        signature = ir.FunctionType.get(list(function.arguments.types), function.type.results)
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
        function.arg_attrs = _name_attributes([name for name in old_names if name not in names])

    def set_outputs(self, outputs: Mapping[str, Value]) -> None:
        function, values = self.function, [value.mlir for value in outputs.values()]
        self.main.terminator.mlir.erase()
        func.ReturnOp(values, ip=ir.InsertionPoint(function.entry_block))
        signature = ir.FunctionType.get(function.type.inputs, [value.type for value in values])
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
        function.attributes["res_attrs"] = _name_attributes(list(outputs))

    def constant(self, value: Value) -> Array | None:
        """The elements of a `hexir.constant` or `hexir.weight`."""
        op = value.op
        if isinstance(op, ops.Weight):
            return self.weights[op]
        return op.reference() if isinstance(op, ops.Constant) else None

    def remove_dead_code(self) -> None:
        weights: list[ops.Weight] = []

        def sweep(block: Block) -> None:
            for view in reversed(list(block.mlir.operations)[:-1]):
                node = Node(view.operation)
                if node.is_dead:
                    node.mlir.erase()
                elif view.name == ops.Weight.name and isinstance(node.op, ops.Weight):
                    weights.append(node.op)
                else:
                    for body in node.bodies:
                        sweep(body)

        sweep(self.main)
        self.weights.keep_only(weights)

    def copy(self) -> Program:
        module = ir.Module.create()
        for key, attribute in self.module.operation.attributes.items():
            module.operation.attributes[key] = attribute
        for function in self.module.body.operations:
            function.operation.clone(ir.InsertionPoint(module.body))
        smaller = [variant.copy() for variant in self.smaller]
        return replace(self, module=module, weights=self.weights.copy(), smaller=smaller)

    def _names(self, key: str, prefix: str, count: int) -> list[str]:
        found = self.function.attributes
        entries = list(found[key]) if key in found else [{}] * count
        return [e[NAME].value if NAME in e else f"{prefix}{i}" for i, e in enumerate(entries)]


def _name_attributes(names: Sequence[str]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.DictAttr.get({NAME: ir.StringAttr.get(name)}) for name in names])


def _glue_of(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return owner.operation if not isinstance(owner, ir.Block) and owner.name in _GLUE else None


def _tensors(operands: Sequence[ir.Value]) -> list[Value]:
    found: list[Value] = []
    for operand in operands:
        glue = _glue_of(operand)
        found += [Value(operand)] if glue is None else map(Value, glue.operands)
    return found


def _set_operand(operation: ir.Operation, position: int, value: Value) -> None:
    glue = _glue_of(operation.operands[position])
    if glue is None:
        operation.operands[position] = value.mlir
    else:
        glue.move_before(operation)
        glue.operands[0] = value.mlir


@lru_cache(maxsize=1 << 18)
def _decode(name: str, pairs: tuple[tuple[str, ir.Attribute], ...]) -> Op:
    found = dict(pairs)
    if name in _HIDDEN:
        return ops.Boundary()
    if name == ops.Dispatch.name:
        found["kernel"] = ir.StringAttr.get(found.pop("callee").value)
        return attributes.decode(ops.Dispatch, found)
    if name in _CONTROL:
        found.pop("no_inline", None)
        return attributes.decode(_CONTROL[name], found)
    if name not in ops.OPS:
        raise HexirError("is not an op that Hexir compiles")
    return attributes.decode(ops.OPS[name], found)

"""Builds the linalg ops of one kernel from symbolic indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import builtin, linalg, tensor

from hexir.dialect import dims, mlir_types, ops
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Value
from hexir.dialect.types import DType, TensorType
from hexir.kernel_lang import contract, scalar
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.loops import Index, Loops
from hexir.kernel_lang.scalar import Scalar

Read = tuple[Value, Index]


class Emitter(Loops):
    def __init__(self, device: str, *, fused: bool = True) -> None:
        """Only a kernel that `fuse` made has the one root that a schedule can follow."""
        super().__init__()
        self.device, self.fused = device, fused

    def indices(self, shape: Shape) -> Index:
        """One loop index for each size."""
        return tuple(self.unknown(size) for size in shape)

    def map(
        self,
        result: TensorType,
        reads: Callable[[Index], Sequence[Read]],
        element: Callable[..., Scalar],
        role: Role | None = None,
    ) -> Value:
        """result[i] = element(the elements that reads(i) names)."""
        index = self.indices(result.shape)
        inputs = reads(index)
        return self._generic(index, 0, inputs, self.empty(result), lambda x: element(*x), role)

    def generate(
        self,
        result: TensorType,
        element: Callable[..., Scalar],
        reads: Callable[[Index], Sequence[Read]] = lambda _: (),
    ) -> Value:
        """result[i] = element(i, what reads(i) names), for what an affine map cannot describe."""
        index = self.indices(result.shape)

        def body(elements: list[Scalar]) -> Scalar:
            for axis, name in enumerate(index):
                self.define(name, linalg.IndexOp(axis).result)
            return element(index, *elements)

        return self._generic(index, 0, reads(index), self.empty(result), body, None)

    def reduce(
        self,
        result: TensorType,
        over: Shape,
        combine: str,
        reads: Callable[[Index, Index], Sequence[Read]],
        term: Callable[..., Scalar],
        role: Role,
    ) -> Value:
        """result[i] combines term(the elements that reads(i, k) names) for every k in `over`."""
        index, inner = self.indices(result.shape), self.indices(over)
        combiner = ops.COMBINERS[combine]
        start = self.fill(result, combiner.identity(result.dtype))

        def body(elements: list[Scalar]) -> Scalar:
            return combiner.element(elements[-1], term(*elements[:-1]))

        value = self._generic(index + inner, len(over), reads(index, inner), start, body, role)
        value.mlir.owner.attributes[contract.COMBINE] = ir.StringAttr.get(combine)
        return value

    def matmul(self, lhs: Value, rhs: Value, result: TensorType) -> Value:
        product = linalg.matmul(lhs.mlir, rhs.mlir, outs=[self.fill(result, 0).mlir])
        product.owner.attributes[contract.COMBINE] = ir.StringAttr.get("sum")
        return self.mark(product, Role.CONTRACTION)

    def fill(self, result: TensorType, number: float) -> Value:
        if result.dtype.kind == "u":  # linalg.fill takes only signless integers.
            return self.generate(result, lambda _: scalar.constant(number, result.dtype))
        value = scalar.constant(number, result.dtype).value
        return self.mark(linalg.fill(value, outs=[self.empty(result).mlir]))

    def cast(self, x: Value, dtype: DType) -> Value:
        if x.dtype == dtype:
            return x
        return self.map(TensorType(x.shape, dtype), lambda i: [(x, i)], lambda e: e.convert(dtype))

    def reshape(self, x: Value, shape: Shape) -> Value:
        if x.shape == shape:
            return x
        kind = ir.RankedTensorType.get([len(shape)], ir.IndexType.get())
        sizes = tensor.from_elements(kind, [self.value(size) for size in shape])
        return Value(
            tensor.reshape(mlir_types.type_to_mlir(x.type.with_shape(shape)), x.mlir, sizes)
        )

    def empty(self, kind: TensorType) -> Value:
        sizes = [self.value(size) for size in kind.shape if not isinstance(size, int)]
        return Value(
            ir.Operation.create("tensor.empty", [mlir_types.type_to_mlir(kind)], sizes).result
        )

    def extract(self, x: Value, index: Index) -> Scalar:
        return signless(tensor.extract(x.mlir, [self.value(item) for item in index]), x.dtype)

    def mark(self, result: ir.Value, role: Role | None = None) -> Value:
        self.annotate(result.owner, role)
        return Value(result)

    def annotate(self, operation: ir.Operation, role: Role | None) -> None:
        operation.attributes["device"] = ir.StringAttr.get(self.device)
        if role and self.fused:
            operation.attributes[contract.ROLE] = ir.StringAttr.get(role.value)

    def _generic(
        self,
        loops: Index,
        reductions: int,
        reads: Sequence[Read],
        output: Value,
        body: Callable[[list[Scalar]], Scalar],
        role: Role | None,
    ) -> Value:
        parallel = len(loops) - reductions
        accesses = [*reads, (output, loops[:parallel])]
        kinds = ["parallel"] * parallel + ["reduction"] * reductions
        generic = linalg.GenericOp(
            [output.mlir.type],
            [x.mlir for x, _ in reads],
            [output.mlir],
            [
                ir.AffineMap.get(len(loops), 0, [_affine(i, loops) for i in at])
                for _, at in accesses
            ],
            ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{k}>") for k in kinds]),
        )
        block = generic.regions[0].blocks.append(*(x.mlir.type.element_type for x, _ in accesses))
        with self.scope(block):
            # Only a reduction reads its result.
            pairs = zip(block.arguments, accesses if reductions else reads, strict=False)
            linalg.YieldOp([signed(body([signless(arg, x.dtype) for arg, (x, _) in pairs]))])
        return self.mark(generic.result, role)


def broadcast_index(x: Value, index: Index) -> Index:
    """Where an element of a broadcast result comes from in `x`."""
    trailing = index[len(index) - x.rank :]
    return tuple(0 if size == 1 else item for size, item in zip(x.shape, trailing, strict=True))


def signless(value: ir.Value, dtype: DType) -> Scalar:
    """An element of a tensor as `arith` takes it."""
    return Scalar(_retype(value, scalar.register_type(dtype)), dtype)


def signed(element: Scalar) -> ir.Value:
    return _retype(element.value, mlir_types.dtype_to_mlir(element.dtype))


def _retype(value: ir.Value, kind: ir.Type) -> ir.Value:
    return (
        value if value.type == kind else builtin.UnrealizedConversionCastOp([kind], [value]).result
    )


def _affine(index: Dim, loops: Index) -> ir.AffineExpr:
    total = ir.AffineConstantExpr.get(0)
    for monomial, factor in dims.terms(index):
        term = ir.AffineConstantExpr.get(factor)
        for atom in monomial:
            if isinstance(atom, dims.Apply):
                term = ir.AffineExpr.get_floor_div(_affine(atom.lhs, loops), atom.rhs) * term
            else:
                term = ir.AffineDimExpr.get(loops.index(dims.from_atom(atom))) * term
        total = term + total
    return total

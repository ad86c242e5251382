"""ONNX models whose results are fed back, and a session that does so with ONNX Runtime."""

import numpy as np
from onnx import helper

from support.onnx_models import assert_close, onnx_runtime, parse, random_array

WORDS = 11
RULE = "past.*=present.*"


def _attention(keys, values, y, queries="x"):
    """Causal, and blind to the places that the mask leaves out."""
    return f"""
        turned = Transpose<perm = [0, 1, 3, 2]>({keys})
        scores = MatMul({queries}, turned)
        sizes = Shape(scores)
        all = Gather(sizes, three)
        new = Gather(sizes, two)
        earlier = Sub(all, new)
        rows = Range(earlier, all, one)
        column = Unsqueeze(rows, second)
        places = Range(zero, all, one)
        before = LessOrEqual(places, column)
        given = Cast<to = 9>(mask)
        seen = And(before, given)
        masked = Where(seen, scores, low)
        weights = Softmax(masked)
        {y} = MatMul(weights, {values})"""


def _decoder(nodes, kind, inputs="", batch=1, total="total"):
    dtype = {"float": np.float32, "float16": np.float16}[kind]
    cache = f"{kind}[{batch}, 2, past, 16]"
    return parse(
        f"""(int64[{batch}, n] ids, int64[1, "{total}"] mask, {cache} "past.key",
            {cache} "past.value" {inputs})
            => ({kind}[] y, {kind}[] "present.key", {kind}[] "present.value") {{
            embedded = Gather(table, ids)
            x = Transpose<perm = [0, 2, 1, 3]>(embedded)
            key = MatMul(x, w)
            value = Tanh(x)
            {nodes}
        }}""",
        table=random_array((WORDS, 2, 16), dtype),
        w=random_array((16, 16), dtype, 1) / 8,
        low=dtype(-1e4),
        second=[1],
        **dict(zip(("zero", "one", "two", "three"), range(4), strict=True)),
    )


def _with_past(keys, values, y):
    return f"""
        {keys} = Concat<axis = -2>("past.key", key)
        {values} = Concat<axis = 2>("past.value", value)
        {_attention(keys, values, y)}"""


def decoder(kind="float", **sizes):
    return _decoder(_with_past('"present.key"', '"present.value"', "y"), kind, **sizes)


def merged_decoder():
    """As Optimum exports it: a branch for the prompt, which ignores the past, and one for later."""
    results = "() => (float[] a, float[] k, float[] v)"
    first = f"k = Identity(key) v = Identity(value) {_attention('k', 'v', 'b')} a = Neg(b)"
    branches = (
        f"then_branch = later{results} {{ {_with_past('k', 'v', 'a')} }}, "
        f"else_branch = first{results} {{ {first} }}"
    )
    nodes = f'y, "present.key", "present.value" = If<{branches}>(has_past)'
    return _decoder(nodes, "float", ", bool[1] has_past")


def attention_operator():
    nodes = """given = Cast<to = 9>(mask)
        shape = Shape<start = 1>(ids)
        wanted = Concat<axis = 0>(shape, second)
        seen = Expand(given, wanted)
        y, "present.key", "present.value" = Attention(x, key, value, seen, "past.key", "past.value")"""
    model = _decoder(nodes, "float")
    model.opset_import[0].version = 23
    return model


def repeated_heads():
    """As transformers exports grouped queries: it repeats each head of the keys and values."""
    nodes = "shape = Constant<value_ints = [1, 4, -1, 16]>() third = Add(second, second)"
    nodes += " twice = Constant<value_ints = [1, 1, 2, 1, 1]>() q = Concat<axis = 1>(x, value)"
    for name in ("key", "value"):
        nodes += f"""
            "present.{name}" = Concat<axis = 2>("past.{name}", {name})
            apart_{name} = Unsqueeze("present.{name}", third)
            both_{name} = Expand(apart_{name}, twice)
            {name}s = Reshape(both_{name}, shape)"""
    return _decoder(nodes + _attention("keys", "values", "y", queries="q"), "float")


def group_query_attention():
    nodes = """flat = Constant<value_ints = [1, -1, 32]>()
        q = Reshape(embedded, flat)
        v = Tanh(q)
        sizes = Shape(mask)
        wide = Gather(sizes, second)
        all = Cast<to = 6>(wide)
        unit = Constant<value = int32[1] {1}>()
        last = Sub(all, unit)
        y, "present.key", "present.value" = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 2>(q, q, v, "past.key", "past.value", last, all)"""
    model = _decoder(nodes, "float")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def streaming_model():
    """A causal convolution that keeps its last two frames, and then a GRU."""
    return parse(
        """(float[1, 4, frames] x, float[1, 4, 2] "past.frames", float[1, 1, 8] "past.hidden")
            => (float[] y, float[] "present.frames", float[] "present.hidden") {
            padded = Concat<axis = 2>("past.frames", x)
            "present.frames" = Slice(padded, start, end, last)
            filtered = Conv(padded, filter)
            steps = Transpose<perm = [2, 0, 1]>(filtered)
            y, "present.hidden" = GRU<hidden_size = 8>(steps, w, r, "", "", "past.hidden")
        }""",
        start=[-2],
        end=[1 << 40],
        last=[2],
        filter=random_array((5, 4, 3)),
        w=random_array((1, 24, 5), seed=1) / 4,
        r=random_array((1, 24, 8), seed=2) / 4,
    )


class FedBack:
    """Checks a session against ONNX Runtime, which is handed each `present` as the next `past`."""

    def __init__(self, model, session, tolerance=1e-5):
        self.model, self.session, self.tolerance = model, session, tolerance
        kinds = {x.name: x.type.tensor_type for x in model.graph.input if x.name.startswith("past")}
        self.past = {
            name: np.zeros(
                [size.dim_value for size in kind.shape.dim],
                helper.tensor_dtype_to_np_dtype(kind.elem_type),
            )
            for name, kind in kinds.items()
        }

    def check(self, **inputs):
        expected = onnx_runtime(self.model, {**inputs, **self.past})
        self.past = {name: expected.pop(name.replace("past", "present")) for name in self.past}
        assert_close(self.session.run(inputs), expected, self.tolerance)

    def inputs(self, *ids):
        total = self.past["past.key"].shape[2] + len(ids)
        return {"ids": np.array([ids]), "mask": np.int64([np.arange(total) != 1])}

    def decode(self, *ids, **others):
        self.check(**self.inputs(*ids), **others)

    def rewind(self, length):
        self.session.rewind(length)
        self.past = {name: x[:, :, :length] for name, x in self.past.items()}

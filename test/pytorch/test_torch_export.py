"""Programs from `torch.export`: their ports, state, control flow and refusals."""

import numpy as np
import pytest

import hexir

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


class Function(torch.nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(x)


def export(model, x, dynamic=()):
    model = model if isinstance(model, torch.nn.Module) else Function(model)
    shapes = [dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC)]
    return torch.export.export(model, (x,), dynamic_shapes=shapes)


def assert_agrees(model, *examples, dynamic=()):
    module = hexir.compile(export(model, examples[0], dynamic), cpu="native")
    for x in examples:
        got = module.run({module.inputs[0].name: x.numpy()}).values()
        expected = torch.utils._pytree.tree_leaves(model(x))
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def test_ports_and_sizes_keep_their_names():
    class Model(torch.nn.Module):
        def forward(self, x, more, factor: int, pairs):
            return {"sum": x + more["rows"][0] * factor, "length": x.shape[0], "all": pairs.sum()}

    batch = torch.export.Dim("batch", min=1, max=9)
    example = torch.ones(3, 4), {"rows": [torch.ones(3, 4)]}, 2, torch.ones(6)
    shapes = {0: batch}, {"rows": [{0: batch}]}, None, {0: 2 * batch}
    program = torch.export.export(Model(), example, dynamic_shapes=shapes)
    name = str(next(iter(program.range_constraints)))
    module = hexir.compile(program, cpu="native")
    ports = [(port.name, port.shape) for port in module.inputs]
    assert ports == [("x", (name, 4)), ("more_rows_0", (name, 4)), ("pairs", (f"2*{name}",))]
    rows = np.ones((5, 4), np.float32)
    got = module.run({"x": rows, "more_rows_0": rows, "pairs": np.ones(10, np.float32)})
    assert {key: x.max() for key, x in got.items()} == {"result0": 3, "result1": 5, "result2": 10}
    with pytest.raises(hexir.HexirError, match="must have the size 10"):
        module.run({"x": rows, "more_rows_0": rows, "pairs": np.ones(11, np.float32)})
    assert hexir.compile(program, cpu="native", dims={name: 2}).results[0].shape == (2, 4)


def test_buffers_that_change_are_state_with_their_first_values():
    model = torch.nn.BatchNorm1d(3)
    model.running_mean.fill_(2)
    tracked = Function(
        lambda x: (model(x), model.running_mean * 1, model.running_var * 1), norm=model
    )
    batches = torch.randn(3, 4, 3)
    module = hexir.compile(export(tracked, batches[0]), cpu="native")
    session, seen = module.session(), []
    for x in batches:
        seen.append(list(session.run({"x": x.numpy()}).values()))
        for ours, theirs in zip(seen[-1], tracked(x), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    session.reset()
    for fresh in (session, module):
        np.testing.assert_array_equal(fresh.run({"x": batches[0].numpy()})["result1"], seen[0][1])


def test_a_copy_into_a_buffer_casts_and_broadcasts():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.counts = torch.nn.Buffer(torch.zeros(3, 2, dtype=torch.long))

        def forward(self, x):
            return self.counts.copy_(x) + 0.5

    assert_agrees(Model(), torch.tensor([1.7, 2.2]))


def test_an_index_from_data_may_be_negative():
    def function(x):
        index = x[0].long().item()
        return x[index], x[:index]

    assert_agrees(function, torch.tensor([2.0, 5, 6, 7]), torch.tensor([-1.0, 5, 6, 7]))


def test_a_program_that_changes_an_input_is_refused():
    with pytest.raises(hexir.HexirError, match="changes its input 'x' in place"):
        hexir.compile(export(lambda x: x.add_(1) * 2, torch.ones(2)))


def test_one_error_lists_what_is_not_supported():
    program = export(
        lambda x: (x.polygamma(2) + 1, x.mode(0)[0], (x * 2).mode(0)[0]), torch.ones(2)
    )
    with pytest.raises(
        hexir.HexirError, match=r"aten.polygamma, in .*\n.*aten.mode, .* and 1 more"
    ):
        hexir.compile(program)


def test_a_model_must_be_exported_first():
    with pytest.raises(hexir.HexirError, match=r"torch\.export\.export, not a ReLU"):
        hexir.compile(torch.nn.ReLU())


def test_sizes_and_numbers_that_depend_on_data():
    def function(x):
        count = (x > 0).sum().item()
        torch._check(count >= 0)
        kept = x[x > 0], x.nonzero(), torch.arange(count), x * x.min().item()
        return *kept, *torch.unique(x.round(), return_counts=True)

    assert_agrees(function, torch.randn(9), -torch.ones(4), dynamic=[0])


def test_branches_and_loops():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * x.shape[0], (x,))
        doubled = torch.while_loop(
            lambda n, z: n < 3, lambda n, z: (n + 1, z * 2), (torch.tensor(0), y)
        )
        return y, doubled[1]

    assert_agrees(function, torch.ones(3), -torch.ones(5), dynamic=[0])


def test_a_scan():
    from torch._higher_order_ops.scan import scan

    def function(x):
        return scan(lambda total, row: (total + row, total * row), torch.ones(3), x)

    assert_agrees(function, torch.randn(4, 3))


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_are_loops(kind):
    model = getattr(torch.nn, kind)(5, 6, 2, batch_first=True, bidirectional=True).eval()
    assert_agrees(model, torch.randn(2, 7, 5), torch.randn(3, 7, 5), dynamic=[0])


def test_images_of_any_size():
    functional = torch.nn.functional
    up = torch.nn.ConvTranspose2d(2, 3, 3, stride=2, padding=1, output_padding=1)

    def function(x):
        y = functional.max_pool2d(up(x), 3, 2, ceil_mode=True)
        resized = functional.interpolate(y, scale_factor=1.5, mode="bilinear")
        return resized[..., -3:, 1:-1], functional.adaptive_avg_pool2d(y, 3)

    sizes = (1, 2, 8, 10), (1, 2, 13, 7)
    assert_agrees(Function(function, up=up), *map(torch.randn, sizes), dynamic=[2, 3])


def test_random_numbers_follow_the_sessions_seed():
    session = hexir.compile(export(lambda x: x + torch.randn_like(x), torch.ones(4000))).session()
    draws = []
    for seed in (1, 2, 1):
        session.seed = seed
        draws.append(session.run({"x": np.ones(4000, np.float32)})["result0"])
    assert (draws[0] == draws[2]).all() and (draws[0] != draws[1]).any()
    np.testing.assert_allclose([draws[0].mean(), draws[0].std()], 1, atol=0.06)


def test_rules_name_modules_by_their_paths(cuda_sim):
    model, x = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3))), torch.randn(4, 8)
    module = hexir.compile(export(Function(model), x), placement="name:function.1=cuda")
    np.testing.assert_allclose(module.run({"x": x.numpy()})["result0"], model(x), atol=1e-5)
    assert cuda_sim.counters()["launches"] == 1


def test_counts_running_sums_and_windows():
    def function(x):
        windows = torch.hamming_window(7), torch.blackman_window(6, periodic=False)
        return x.abs().long().bincount(minlength=2), (x * 300).logcumsumexp(0), *windows

    assert_agrees(function, torch.randn(9) * 3, torch.randn(70), dynamic=[0])


def test_quantised_programs():
    import torch.ao.quantization.fx._decomposed

    library, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
    weights, scales, zeros = torch.randn(5, 8), torch.rand(5) / 20, torch.arange(5)

    def function(x):
        x = library.quantize_per_tensor(x, 0.02, 3, *limits)
        w = library.quantize_per_channel(weights, scales, zeros, 0, *limits)
        w = library.dequantize_per_channel(w, scales, zeros, 0, *limits)
        return x, library.dequantize_per_tensor(x, 0.02, 3, *limits) @ w.T

    assert_agrees(function, torch.randn(4, 8))


def test_torchvisions_operators():
    """By their schemas alone, on inputs whose results can be seen without torchvision."""
    sizes = ", ".join(f"SymInt n{number}" for number in range(8))
    schemas = {
        "nms": "(Tensor boxes, Tensor scores, float overlap)",
        "roi_align": "(Tensor x, Tensor rois, float scale, SymInt h, SymInt w, int samples, bool aligned)",
        "deform_conv2d": f"(Tensor x, Tensor w, Tensor offset, Tensor mask, Tensor b, {sizes}, bool masks)",
    }
    shapes = {
        "nms": lambda x, *_: x.new_empty(
            torch.library.get_ctx().new_dynamic_size(), dtype=torch.long
        ),
        "roi_align": lambda x, *_: x.new_empty(1, 1, 2, 2),
        "deform_conv2d": lambda x, *_: x.new_empty(2, 1, 3, 4),
    }
    boxes = torch.tensor([[0, 0, 4, 4], [9, 9, 12, 12], [0, 0, 4, 5.0]])
    filter, bias, x = torch.randn(1, 1, 3, 3), torch.randn(1), torch.randn(2, 1, 6, 6)
    shifts = torch.zeros(2, 18, 3, 4)

    def function(x):
        library = torch.ops.torchvision
        return (
            library.nms(boxes, torch.tensor([0.5, 0.1, 0.9]), 0.5),
            library.roi_align(x, torch.tensor([[1, 0, 4, 8, 12.0]]), 0.5, 2, 2, 2, True),
            library.deform_conv2d(x, filter, shifts, shifts, bias, 2, 1, 1, 0, 1, 1, 1, 1, False),
        )

    with torch.library._scoped_library("torchvision", "FRAGMENT") as library:
        for name, schema in schemas.items():
            library.define(f"{name}{schema} -> Tensor")
            torch.library.register_fake(f"torchvision::{name}", shapes[name], lib=library)
        kept, pooled, convolved = hexir.compile(export(function, x)).run({"x": x.numpy()}).values()
    assert kept.tolist() == [2, 1]
    functional = torch.nn.functional
    np.testing.assert_allclose(pooled, functional.avg_pool2d(x[1:, :, 2:, :4], 2), atol=1e-5)
    np.testing.assert_allclose(
        convolved, functional.conv2d(x, filter, bias, (2, 1), (1, 0)), atol=1e-5
    )

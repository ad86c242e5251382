"""`torch.compile` means what eager means, and leaves to it what Hexir lacks."""

import os
import subprocess
import sys

import pytest

import hexir

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


def compiled(function, **options):
    return torch.compile(function, backend="hexir", options=options)


def assert_same(got, expected, **tolerances):
    torch.testing.assert_close(got, expected, check_stride=True, **tolerances)


def test_results_have_eagers_strides_across_a_graph_break():
    def function(x):
        y = x.t() + 1
        torch._dynamo.graph_break()
        return y.t().view(-1), y, y[::2] * 2, (y + 1)[1:, None].expand(-1, 2, -1)

    x = torch.randn(3, 5)
    assert_same(compiled(function)(x), function(x))


def test_an_image_stays_channels_last():
    model = torch.nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 6, 7).to(memory_format=torch.channels_last)
    assert_same(compiled(model)(x), model(x))


def test_results_alias_what_they_do_in_eager():
    def function(x):
        y = x + 1
        return y, y[1], x.t(), y.clone(), x.clone()

    x = torch.zeros(2, 3)
    whole, row, turned, copy, other = compiled(function)(x)
    row.fill_(7)
    turned.fill_(5)
    assert [t[1, 0].item() for t in (whole, x, copy, other)] == [7, 5, 1, 0]


def test_writes_reach_the_arguments():
    def function(x, old, rows):
        old.copy_(x * 2)
        rows[1, ::2] += 1
        return torch.nn.functional.relu(x, inplace=True)

    ours = [torch.randn(2, 4) for _ in range(3)]
    theirs = [x.clone() for x in ours]
    assert compiled(function)(*ours) is ours[0]
    function(*theirs)
    assert_same(ours, theirs)


def test_an_argument_can_still_be_resized():
    x = torch.ones(3)
    compiled(lambda x: x + 1)(x)
    assert x.resize_(1000).shape == (1000,)


def test_buffers_that_the_model_changes_are_changed(tapes):
    ours, theirs = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)
    fast = compiled(ours)
    for x in torch.randn(3, 4, 3):
        assert_same(fast(x), theirs(x))
    assert_same(ours.state_dict(), theirs.state_dict())
    assert len(tapes) == 1


def test_scalars_and_promotion():
    def function(small, half, flags, number, count):
        wide = torch.tensor(2.5, dtype=torch.float64)
        return (
            *(small + 100, small * 0.5, small / 2, small // -3, small % count, small > 2.5),
            *(half * wide, half * number, half + small, flags + flags, flags.sum(), flags * count),
            torch.where(flags, half, 1e-3),
        )

    small, half = torch.tensor([-7, 0, 100], dtype=torch.int8), torch.randn(3).bfloat16()
    fast = compiled(function)
    for number, count in ((1.5, 3), (0.1, -4), (7.0, 5)):
        arguments = small, half, small > 0, number, count
        assert_same(fast(*arguments), function(*arguments))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_floats(dtype):
    nn = torch.nn
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.Linear(70, 96), nn.LayerNorm(96), nn.GELU())
    model, x = model.to(dtype), torch.randn(3, 2, 72, dtype=dtype)
    tolerance = 8 * torch.finfo(dtype).eps
    assert_same(compiled(model)(x), model(x), rtol=tolerance, atol=tolerance)


def test_a_spectrum_is_complex():
    def function(x):
        spectrum = torch.stft(x, 16, window=torch.hann_window(16), return_complex=True)
        return spectrum, spectrum.abs() ** 2

    x = torch.randn(2, 70)
    assert_same(compiled(function)(x), function(x), rtol=1e-4, atol=1e-4)


def test_what_hexir_lacks_runs_in_eager_with_one_warning(tapes):
    def function(x):
        y = torch.linalg.inv(x @ x.T + torch.eye(3))
        return (y.t() * 2).polygamma(2) + x[:, :3].exp(), x.sin()

    x = torch.randn(3, 5)
    with pytest.warns(hexir.HexirWarning) as caught:
        assert_same(compiled(function)(x), function(x), rtol=1e-3, atol=1e-3)
    (message,) = [str(each.message) for each in caught if each.category is hexir.HexirWarning]
    assert message.endswith("aten._linalg_check_errors, aten.linalg_inv_ex, aten.polygamma")
    assert len(tapes) == 3


def test_a_seed_gives_eagers_random_numbers():
    def function(x):
        return torch.nn.functional.dropout(x + torch.randn_like(x)) * torch.rand(3)

    results, x = [], torch.ones(8, 3)
    with pytest.warns(hexir.HexirWarning, match="rand"):
        for run in (compiled(function), function):
            torch.manual_seed(1)
            results.append(run(x))
    assert_same(*results)


def test_a_size_that_depends_on_data_crosses_from_eager():
    def function(x):
        return (x[x > 0] * 2).cumsum(0)

    fast = torch.compile(function, backend="hexir", fullgraph=True)
    with pytest.warns(hexir.HexirWarning):
        for x in (torch.randn(9), -torch.ones(9)):
            assert_same(fast(x), function(x))


def test_a_call_that_needs_gradients_gets_them_from_eager(tapes):
    model, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    fast = compiled(model)
    with torch.enable_grad(), pytest.warns(hexir.HexirWarning, match="needs gradients"):
        fast(x).sum().backward()
    assert_same(model.weight.grad, x.sum(0).repeat(2, 1))
    assert not tapes
    with torch.inference_mode():
        assert_same(fast(x), model(x))
    assert len(tapes) == 1


def test_tangents_come_from_eager_too():
    fast, dual = compiled(lambda x: x * x), torch.autograd.forward_ad
    fast(torch.ones(2))
    with dual.dual_level(), pytest.warns(hexir.HexirWarning, match="tangents"):
        result = fast(dual.make_dual(torch.full((2,), 3.0), torch.ones(2)))
        assert dual.unpack_dual(result).tangent.tolist() == [6, 6]


def test_weights_are_found_beside_operators_with_effects(tapes):
    layer, x = torch.nn.Linear(2, 2), torch.eye(2) * 2
    with pytest.warns(hexir.HexirWarning):
        assert_same(compiled(lambda x: layer(torch.linalg.inv(x)))(x), layer(x / 4))
    assert [len(tape.inputs) for tape in tapes] == [1]


def test_a_view_of_memory_sees_what_lies_before_its_tensor():
    fast, x = compiled(lambda x: x.as_strided((2,), (1,), 1) + 1), torch.arange(8.0)
    assert [fast(part).tolist() for part in (x[:4], x[4:])] == [[2, 3]] * 2


def test_nested_tensors():
    x = torch.nested.nested_tensor([torch.ones(2, 2), torch.ones(3, 2)], layout=torch.jagged)
    assert_same(compiled(lambda x: x * 2)(x).values(), x.values() * 2)


def test_a_bad_index_is_an_error():
    fast = compiled(torch.nn.Embedding(4, 2))
    for index in (4, -1):
        with pytest.raises(hexir.HexirError, match="out of range"):
            fast(torch.tensor([0, index]))


CHANGES = {
    "in place": lambda model: model.weight.mul_(2),
    "through data": lambda model: model.weight.data[3, 1:2].add_(1),
    "through numpy": lambda model: model.bias.detach().numpy().sort(),
    "new data": lambda model: setattr(model.weight, "data", torch.randn(20, 8)),
    "new parameter": lambda model: setattr(model, "bias", torch.nn.Parameter(torch.randn(20))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_weights_are_packed_once_and_again_when_they_change(change, tapes):
    model, x = torch.nn.Linear(8, 20), torch.randn(4, 8)
    fast = compiled(model)
    for count in (1, 2):
        for _ in range(3):
            assert_same(fast(x), model(x))
        assert [len(tape.inputs) for tape in tapes] == [1] * count
        CHANGES[change](model)


def test_weights_that_keep_changing_are_inputs_until_they_rest(tapes):
    model, x = torch.nn.Linear(8, 20), torch.randn(4, 8)
    fast = compiled(model)
    for step in range(30):
        model.weight.add_(step < 20)
        assert_same(fast(x), model(x))
    assert [len(tape.inputs) for tape in tapes] == [1, 1, 3, 1]


def test_instances_that_share_a_graph_keep_their_own_weights(tapes):
    models, x = [torch.nn.Linear(8, 20) for _ in range(3)], torch.randn(4, 8)
    fast = compiled(lambda model, x: model(x))
    for model in models * 3:
        assert_same(fast(model, x), model(x))
    assert len(tapes) == 3


SCRIPT = """
import sys, torch
from hexir.torch_backend import backend
torch.manual_seed(0)
model, x = torch.nn.Linear(8, 20).requires_grad_(False), torch.ones(2, 8)
torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x))
print("mlir" in sys.modules)
"""


def test_a_later_process_finds_the_module_in_the_cache():
    command = [sys.executable, "-c", SCRIPT]
    runs = [subprocess.check_output(command, env=os.environ, text=True) for _ in range(2)]
    assert runs == ["True\n", "False\n"]


class Blocks(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
        self.heads = torch.nn.ModuleDict({"main": torch.nn.Linear(8, 2)})

    def forward(self, x):
        return self.heads["main"](self.layers(x).sort()[0].nextafter(x))


@pytest.mark.parametrize("path", ["layers.1", "heads.main"])
def test_rules_name_modules_by_their_paths(path, cuda_sim):
    model, x = Blocks(), torch.randn(4, 8)
    with pytest.warns(hexir.HexirWarning, match="nextafter"):
        assert_same(
            compiled(model, placement=f"name:{path}=cuda")(x), model(x), rtol=1e-4, atol=1e-4
        )
    assert cuda_sim.counters()["launches"] == 1


def test_a_rule_that_matches_nothing_is_a_warning():
    with pytest.warns(hexir.HexirWarning, match="did you mean 'layers.0'"):
        model = torch.nn.ModuleDict({"layers": torch.nn.Sequential(torch.nn.Linear(2, 2))})
        compiled(lambda m, x: m["layers"](x), placement="name:layer.0=cuda")(model, torch.ones(2))


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option 'thread'; did you mean 'threads'"):
        compiled(lambda x: x + 1, thread=1)(torch.ones(1))


class OnGpu:
    """As much of a CUDA tensor as the back end uses. The simulator cannot run PyTorch's own."""

    is_cuda = True

    def __init__(self, array):
        self.array, self.streams = array, []
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)

    def contiguous(self):
        return self

    detach = contiguous

    def to(self, device):
        assert str(device) == self.array.device
        return torch.from_numpy(self.array.numpy())


def test_cuda_tensors_are_used_in_place_on_the_current_stream(cuda_sim, monkeypatch):
    from cuda.core import Device
    from torch.fx.experimental.proxy_tensor import make_fx

    from hexir.torch_backend.partition import partition
    from hexir.torch_backend.settings import Settings

    with torch._subclasses.FakeTensorMode():
        examples = [torch.empty(shape, device="cuda:0") for shape in ((4, 8), (8, 20))]
        graph = make_fx(lambda x, w: (torch.mm(x, w).relu(),))(*examples)
    device = Device(0)
    device.set_current()
    stream = device.create_stream()
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch, "from_dlpack", OnGpu)
    run = partition(graph, graph.graph.find_nodes(op="placeholder")[1:], Settings({}))
    x, w = torch.randn(4, 8), torch.randn(8, 20)
    given = [OnGpu(hexir.DeviceArray.from_numpy(each.numpy(), "cuda")) for each in (x, w)]
    cuda_sim.reset_counters()
    torch.testing.assert_close(run(*given)[0], (x @ w).relu())
    assert [each.streams for each in given] == [[int(stream.handle)]] * 2
    assert (cuda_sim.counters()["launches"], cuda_sim.counters()["htod_bytes"]) == (1, 0)

"""PyTorch models against eager PyTorch."""

import entry_points
import numpy as np
import pytest

import hexir

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fresh_torch(tmp_path, monkeypatch):
    entry_points.declare_in(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(0)
    torch.compiler.reset()


def small_cnn():
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, stride=2), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        nn.Linear(16, 10),
    )
    model(torch.randn(4, 3, 16, 16))  # Gives the batch norm some statistics.
    return model.eval(), torch.randn(2, 3, 16, 16)


def encoder_layer():
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    return layer.eval(), torch.randn(2, 10, 32)


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("make", [small_cnn, encoder_layer])
def test_torch_compile_matches_eager(make):
    model, x = make()
    compiled = torch.compile(model, backend="hexir", fullgraph=True)
    with torch.no_grad():
        assert_close(compiled(x), model(x))
        next(model.parameters()).data *= 2
        assert_close(compiled(x), model(x))


@pytest.mark.parametrize("make", [small_cnn, encoder_layer])
def test_an_exported_program_matches_eager_at_any_batch_size(make):
    model, x = make()
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    module = hexir.compile(program, cpu="native")
    for batch in (x, torch.cat([x, -x, x])):
        got = module.run({module.inputs[0].name: batch.numpy()})["result0"]
        assert_close(torch.from_numpy(got), model(batch).detach())


def test_masks_reach_pytorchs_fused_attention():
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 32, activation="gelu", batch_first=True, norm_first=True
    ).eval()
    x = torch.randn(2, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def function(x):
        attended = layer.self_attn(x, x, x, key_padding_mask=padding)
        return layer(x, src_key_padding_mask=padding), layer(x, future, padding), attended

    with torch.no_grad():
        assert_close(torch.compile(function, backend="hexir")(x), function(x))


def test_new_shapes_unused_inputs_and_results_that_are_not_tensors():
    def function(x, y, scale):
        return x.T * scale + y.shape[0], x.shape[0] + 1, x.to(torch.bfloat16)

    compiled = torch.compile(function, backend="hexir", options={"threads": 1})
    for rows, scale in ((2, 1.5), (5, 2.5)):
        x = torch.randn(rows, 3)
        assert_close(compiled(x, x[1:], scale), function(x, x[1:], scale))


class SmallConstants(torch.nn.Module):
    def forward(self, x):
        return x + 1e-8, x - 1e-9, x / (x.norm() + 1e-8), (x + 1) * 1.000001


def through_torch_compile(model, x):
    return torch.compile(model, backend="hexir", fullgraph=True)(x)


def through_torch_export(model, x):
    module = hexir.compile(torch.export.export(model, (x,)), cpu="native")
    return module.run({"x": x.numpy()}).values()


@pytest.mark.parametrize("run", [through_torch_compile, through_torch_export])
def test_constants_near_0_and_1_are_kept(run):
    results = [result.item() for result in run(SmallConstants(), torch.zeros(1))]
    assert results == np.float32([1e-8, -1e-9, 0, 1.000001]).tolist()


def test_a_program_that_changes_its_state_is_refused():
    training = torch.export.export(torch.nn.BatchNorm1d(3), (torch.randn(4, 3),))
    with pytest.raises(hexir.HexirError, match="in place; is the model in eval"):
        hexir.compile(training)


def test_a_model_must_be_exported_first():
    with pytest.raises(hexir.HexirError, match=r"torch\.export\.export, not a ReLU"):
        hexir.compile(torch.nn.ReLU())


def test_jit_takes_tensors():
    np.testing.assert_array_equal(hexir.jit(lambda x: x.T + 1)(torch.eye(2)), [[2, 1], [1, 2]])

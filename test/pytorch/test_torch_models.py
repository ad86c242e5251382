"""PyTorch models against eager PyTorch."""

import numpy as np
import pytest

import hexir

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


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


def test_after_two_sequence_lengths_a_third_compiles_nothing(tapes):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "vocab_size": 99}
    configs = (
        transformers.BertConfig(num_hidden_layers=1, **sizes),
        transformers.LlamaConfig(
            num_hidden_layers=1, num_key_value_heads=2, use_cache=False, **sizes
        ),
    )
    for config in configs:
        torch.compiler.reset()
        model = transformers.AutoModel.from_config(config).eval()
        compiled, counts = torch.compile(model, backend="hexir"), []
        for length in (5, 9, 14):
            ids = torch.randint(99, (2, length))
            mask = torch.arange(length) < torch.tensor([[length], [3]])
            assert_close(compiled(ids, mask.long())[0], model(ids, mask.long())[0])
            counts.append(len(tapes))
        assert counts[0] < counts[1] == counts[2]


@pytest.mark.parametrize("run", [through_torch_compile, through_torch_export])
def test_a_wholly_masked_row_attends_to_nothing_and_nan_still_spreads(run):
    class Masked(torch.nn.Module):
        def forward(self, x):
            mask = torch.arange(4)[:, None] > torch.arange(4)
            return (torch.nn.functional.scaled_dot_product_attention(x, x, x, mask),)

    x = torch.randn(2, 2, 4, 8)
    x[1, 1, 2, 3] = torch.nan
    (got,), (expected,) = run(Masked(), x), Masked()(x)
    assert not got[0, :, 0].any()
    assert got[1, 1, 3, 0] != got[1, 1, 3, 0]
    assert_close(torch.as_tensor(got)[0], expected[0])


def test_jit_takes_tensors():
    np.testing.assert_array_equal(hexir.jit(lambda x: x.T + 1)(torch.eye(2)), [[2, 1], [1, 2]])

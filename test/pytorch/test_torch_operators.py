"""A seeded slice of PyTorch's own OpInfo database. `python -m conformance.torch_ops` runs it all."""

import random

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow

PARTS, OPERATORS_EACH = 4, 15


@pytest.mark.parametrize("part", range(PARTS))
def test_none_is_wrong_and_most_are_compiled(part):
    from conformance import torch_ops

    operators = torch_ops.operators()
    names = random.Random(0).sample(sorted(operators), PARTS * OPERATORS_EACH)[part::PARTS]
    outcomes = {name: torch_ops.check(operators[name], 3) for name in names}
    assert {name: x for name, x in outcomes.items() if x.verdict in ("wrong", "raises")} == {}
    assert sum(x.verdict == "compiled" for x in outcomes.values()) > OPERATORS_EACH / 2


@pytest.mark.parametrize(
    "name", ["gammaln", "digamma", "erfinv", "ndtri", "erfcx", "i0", "i0e", "i1", "i1e"]
)
def test_special_functions_are_as_exact_as_eagers_in_f64(name):
    function = getattr(torch.special, name)
    sizes = torch.cat([torch.logspace(-12, 2.5, 200), torch.arange(0, 45, 0.25), torch.rand(99)])
    x = torch.cat([sizes, -sizes, 1 - sizes, torch.tensor([torch.nan])]).double()
    got = torch.compile(function, backend="hexir")(x)
    torch.testing.assert_close(got, function(x), rtol=1e-11, atol=1e-13, equal_nan=True)

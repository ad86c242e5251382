"""Runs a PyTorch model through torch.compile, then saves it to run without PyTorch."""

import torch

import hexir

model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 4)).eval()
x = torch.randn(8, 16)

with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, backend="hexir")(x), model(x))

module = hexir.compile(torch.export.export(model, (x,)))
module.save("model.hxb")
print("wrote model.hxb:", module)

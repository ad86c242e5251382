"""A user's CUDA C and PTX as ops, on the simulator and as their CPU equivalents."""

import numpy as np
import pytest
from numpy_agreement import assert_agrees

import hexir

CENTRE = """
template <class T> __device__ T mean(const T *row, long long n) {
  T total = 0;
  for (long long i = 0; i < n; i++) total += row[i];
  return total / n;
}
__global__ void centre(const float *x, const float *gain, float *result, long long columns) {
  extern __shared__ float row[];
  row[threadIdx.x] = x[blockIdx.x * columns + threadIdx.x];
  __syncthreads();
  float deviation = row[threadIdx.x] - mean(row, columns);
  result[blockIdx.x * columns + threadIdx.x] = deviation * *gain * threadIdx.x;
}
"""
INCREMENT = """
.version 7.0
.target sm_75
.address_size 64
// .entry decoy(.param .u64 none)
.visible .entry increment(.param .u64 x /* in, (dense) */, .param .u64 result) {
  .reg .u64 %a<3>;
  .reg .u32 %r<2>;
  ld.param.u64 %a0, [x];
  ld.param.u64 %a1, [result];
  mov.u32 %r0, %ctaid.x;
  mad.wide.u32 %a0, %r0, 4, %a0;
  mad.wide.u32 %a1, %r0, 4, %a1;
  ld.global.u32 %r1, [%a0];
  add.u32 %r1, %r1, 1;
  st.global.u32 [%a1], %r1;
  ret;
}
"""
X = np.random.default_rng(0).standard_normal((6, 40)).astype(np.float32)


def centre_by_numpy(x, gain):
    return (x - x.mean(1, keepdims=True)) * gain * np.arange(x.shape[1], dtype=np.float32)


centre = hexir.kernel(
    CENTRE,
    result=lambda x, gain: x,
    grid=lambda x, gain: x.shape[0],
    block=lambda x, gain: x.shape[1],
    sizes=lambda x, gain: x.shape[1],
    shared_bytes=lambda x, gain: 4 * x.shape[1],
    cpu=centre_by_numpy,
)


def increment(**changes):
    settings = {"result": lambda x: x, "grid": lambda x: x.size, "block": 1}
    return hexir.kernel(**{"source": INCREMENT, **settings, **changes})


def sandwich(x, middle=centre):
    return np.tanh(middle(np.exp(x), np.float32(0.05))) + 1


@pytest.mark.parametrize(("placement", "launches"), [("*=cuda", 3), (None, 1)])
def test_a_kernel_between_two_generated_ones(cuda_sim, placement, launches):
    assert_agrees(hexir.jit(sandwich, placement=placement)(X), sandwich(X, centre_by_numpy))
    assert cuda_sim.counters()["launches"] == launches


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_one_module_serves_any_number_of_rows_on_either_device(cuda_sim, device):
    function = hexir.jit(sandwich, placement="*=cuda", axes={"x": {0: "rows"}}, device=device)
    module = function.compile(X)
    for x in (X, X[:1], X[:0]):
        assert_agrees(module.run({"x": x})["result0"], sandwich(x, centre_by_numpy))
    assert cuda_sim.counters()["launches"] == (6 if device == "cuda" else 0)


def test_a_cpu_equivalent_may_hold_several_reductions():
    def equivalent(x):
        shares = np.exp(x @ x.T / 40)
        return (shares / shares.sum(1, keepdims=True)) @ x - x.max(0)

    assert_agrees(hexir.jit(increment(cpu=equivalent), device="cpu")(X), equivalent(X))


def test_the_users_code_runs_on_the_device_and_the_equivalent_elsewhere(cuda_sim):
    unlike = increment(cpu=np.negative)
    for device, expected in (("cuda", [4, 6]), ("cpu", [-3, -5])):
        assert hexir.jit(unlike, device=device)(np.int32([3, 5])).tolist() == expected


def test_ptx_called_twice(cuda_sim):
    once = increment()
    twice = hexir.jit(lambda x: once(once(x)))
    assert twice(np.arange(4, dtype=np.int32)).tolist() == [2, 3, 4, 5]


def test_without_an_equivalent_the_module_needs_its_device(tmp_path, hexir_run):
    increment().save(tmp_path / "m.hxb", np.zeros(4, np.int32))
    with pytest.raises(hexir.HexirError, match=r"needs cuda.*increment.*has no CPU code"):
        hexir.load(tmp_path / "m.hxb", device="cpu")
    assert "needs cuda" in hexir_run(tmp_path / "m.hxb", "--device=cpu", status=1).stderr


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"source": "__global__ void f() { oops; }"}, r'kernel.cu\(1\): error: identifier "oops"'),
        ({"source": "__device__ int n;"}, "has no kernel"),
        ({"source": "__global__ void f() {} __global__ void g() {}"}, "kernels f, g with name="),
        ({"source": "__global__ void f(int *x, float a) {}"}, r"must take 1 pointer\(s\)"),
        ({"name": "incremnt"}, "did you mean"),
        ({"source": INCREMENT.replace("add.u32", "add.u33")}, "the kernel 'increment'.*u33"),
        ({"sizes": 4}, r"and 1 integer\(s\) for sizes="),
        ({"block": (64, 64)}, "1 to 1024 threads"),
        ({"grid": (1, 1, 1, 1)}, "one to three sizes"),
        ({"result": 4}, r"\(shape, dtype\)"),
        ({"cpu": lambda x: x * 0.5}, r"gives float64\[4\], not int32\[4\]"),
        ({"cpu": np.sort}, "cannot use hexir.argsort"),
        ({"device": "cpu"}, "cannot run on cpu"),
    ],
)
def test_mistakes(changes, complaint):
    with pytest.raises(hexir.HexirError, match=complaint):
        increment(**changes)(np.zeros(4, np.int32))

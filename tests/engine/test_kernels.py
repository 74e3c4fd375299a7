import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.kernel_checks import IGNORED, TOLERANCE, loss_error, lstm_error
from ulmfit.kernels import loss, torch_cells
from ulmfit.kernels.lstm import WIDE, State, Weights, library_lstm, lstm, packed_lstm, stepwise_lstm
from ulmfit.kernels.packing import ROWS_STEP, Packing

IMPLEMENTATIONS = {"onednn": library_lstm, "stepwise": functools.partial(stepwise_lstm, cells=torch_cells)}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize(("steps", "rows"), [(1, 1), (20, 7)])
def test_lstm_matches_float64(name, dtype, steps, rows):
    assert lstm_error(IMPLEMENTATIONS[name], dtype, steps=steps, rows=rows) < TOLERANCE[dtype]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("steps", "rows"), [(1, 1), (20, 7), (3, 200)])
def test_weights_for_inference_give_the_same(dtype, steps, rows):
    torch.manual_seed(0)
    shapes = [(steps, rows, 10), (176, 10), (176, 44), (176,), (rows, 44), (rows, 44)]
    inputs, *others = (torch.randn(shape, dtype=dtype) / 4 for shape in shapes)
    weights, state = Weights(*others[:3]), State(*others[3:])
    with torch.no_grad():
        torch.testing.assert_close(lstm(inputs, weights.for_inference(), state), lstm(inputs, weights, state))


@pytest.mark.parametrize("units", [32, WIDE])
def test_the_default_lstm_matches_float64(units):
    assert lstm_error(lstm, torch.bfloat16, units=units) < TOLERANCE[torch.bfloat16]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=14))
def test_packing_changes_no_real_output_and_no_gradient(lengths):
    torch.manual_seed(0)
    rows, real = len(lengths), torch.arange(max(lengths))[:, None] < torch.tensor(lengths)
    shapes = [(max(lengths), rows, 5), (64, 5), (64, 16), (64,), (rows, 16), (rows, 16)]
    inputs, *others = leaves = [torch.randn(shape).mul_(0.5).requires_grad_() for shape in shapes]
    weights, state, packing = Weights(*others[:3]), State(*others[3:]), Packing.of(np.array(lengths))
    packed = packed_lstm(packing.packed(inputs), weights, state, packing)
    results = []
    for outputs in [library_lstm(inputs, weights, state)[0], packing.padded(packed)]:
        results.append([outputs[real], *torch.autograd.grad(outputs[real].square().sum(), leaves)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
    assert sum(packing.sizes) < sum(lengths) + ROWS_STEP * max(lengths)


def test_the_check_notices_a_dropped_state():
    def forgetful(inputs, weights, state):
        return library_lstm(inputs, weights, state._replace(cell=state.cell * 0))

    assert lstm_error(forgetful, torch.float32) > 0.1


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_loss_matches_float64_across_blocks(dtype, monkeypatch):
    monkeypatch.setitem(loss.BLOCK_LOGITS, "cpu", 5 * 70)
    monkeypatch.setattr(loss, "CACHED_LOGITS", 2 * 70)
    assert loss_error(loss.torch_cross_entropy, dtype) < TOLERANCE[dtype]


def test_the_gradient_of_very_many_blocks_is_not_lost_in_rounding(monkeypatch):
    monkeypatch.setitem(loss.BLOCK_LOGITS, "cpu", 70)
    assert loss_error(loss.torch_cross_entropy, torch.bfloat16, rows=2000) < TOLERANCE[torch.bfloat16]


def test_loss_is_the_same_without_gradients():
    arguments = torch.randn(9, 4), torch.randn(30, 4), torch.randn(30), torch.arange(9), IGNORED
    with torch.no_grad():
        plain = loss.decoder_loss(*arguments)
    assert plain == loss.decoder_loss(*arguments)


INTERPRETED = """
import functools, torch
from tests.kernel_checks import loss_error, lstm_error
from ulmfit.kernels import triton_cells, triton_loss
from ulmfit.kernels.lstm import stepwise_lstm
print(lstm_error(functools.partial(stepwise_lstm, cells=triton_cells), torch.float32))
for triton_loss.LARGEST_BLOCK in (128, 32):
    print(loss_error(triton_loss.triton_cross_entropy, torch.float32))
"""


def test_triton_kernels_match_float64_in_the_interpreter():
    pytest.importorskip("triton")
    # Triton reads the variable when it is imported, hence a process of its own.
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    printed = subprocess.run(
        [sys.executable, "-c", INTERPRETED], env=environment, stdout=subprocess.PIPE, check=True
    ).stdout
    assert [float(error) < TOLERANCE[torch.float32] for error in printed.split()] == [True] * 3


@pytest.mark.filterwarnings("error::UserWarning")
def test_triton_kernels_compile_for_sm_90():
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from ulmfit.kernels import triton_cells, triton_loss

    cell = {"units": 1152, "block": triton_cells.BLOCK}
    kernels = [
        (triton_cells.forward_kernel, "*bf16 *fp32 *bf16 *fp32 i32", cell, triton_cells.OPTIONS),
        (
            triton_cells.backward_kernel,
            "*bf16 *fp32 *fp32 *bf16 *bf16 *fp32 i32",
            cell | {"splits": triton_cells.SPLITS},
            triton_cells.OPTIONS,
        ),
        (
            triton_loss.cross_entropy_kernel,
            "*bf16 *i64 *fp32",
            {"ignored": 1, "words": 70_001, "block": triton_loss.LARGEST_BLOCK},
            triton_loss.OPTIONS,
        ),
    ]
    for kernel, types, constants, options in kernels:
        signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
        assert ".target sm_90" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]

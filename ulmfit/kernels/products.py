"""Matrix products, through oneDNN where that is faster than torch's own choice."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
TRANSPOSED_ROWS = 64


def suits_onednn(tensor: Tensor) -> bool:
    if not (tensor.is_cpu and HAS_ONEDNN):
        return False
    return tensor.dtype == torch.float32 or (tensor.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported())


def product(left: Tensor, right: Tensor) -> Tensor:
    """Without gradients. In float32 torch would ask MKL, which is half as fast on AMD's CPUs."""
    if left.dtype == torch.float32 and suits_onednn(left):
        return _linear(_contiguous(left), right.T, None)
    return left @ right


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    total.add_(product(left, right)) if total.dtype == torch.float32 else total.addmm_(left, right)


def product_with(right: Tensor, rows: int, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    """For a matrix that meets many rows. It is put in oneDNN's own layout once, and not again and again."""
    if not suits_onednn(right):
        return lambda left: functional.linear(left, right.T, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(_contiguous(right.T), rows)
    return lambda left: _linear(left, packed, bias)


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


def _contiguous(matrix: Tensor) -> Tensor:
    """Torch transposes on one thread. In two moves of short runs, it uses them all and stays in the cache."""
    if matrix.is_contiguous() or matrix.shape[1] % TRANSPOSED_ROWS:
        return matrix.contiguous()
    blocks = matrix.T.unflatten(0, (-1, TRANSPOSED_ROWS)).mT.contiguous()
    return torch.flatten(blocks.transpose(0, 1), 1)

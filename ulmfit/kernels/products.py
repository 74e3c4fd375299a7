"""Matrix products, through oneDNN where that is faster than torch's own choice."""

from collections.abc import Callable

import torch
from torch import Tensor

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
TRANSPOSED_ROWS = 64


def suits_onednn(tensor: Tensor) -> bool:
    if not (tensor.is_cpu and HAS_ONEDNN):
        return False
    return tensor.dtype == torch.float32 or (tensor.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported())


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias`, without gradients. In float32 torch would ask MKL, which is half as fast on AMD's CPUs."""
    if (left.dtype == torch.float32 or bias is not None) and suits_onednn(left):
        return _linear(_contiguous(left), right.T, bias)
    return left @ right if bias is None else torch.addmm(bias, left, right)


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    total.add_(product(left, right)) if total.dtype == torch.float32 else total.addmm_(left, right)


def repeated_product(right: Tensor, rows: int) -> Callable[[Tensor], Tensor]:
    """For many products with one matrix, which is put in oneDNN's own layout once and not at each of them."""
    if not suits_onednn(right):
        return lambda left: left @ right
    packed = torch.ops.mkldnn._reorder_linear_weight(_contiguous(right.T), rows)
    return lambda left: _linear(left, packed, None)


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


def _contiguous(matrix: Tensor) -> Tensor:
    """Torch transposes on one thread. In two moves of short runs, it uses them all and stays in the cache."""
    if matrix.is_contiguous() or matrix.shape[1] % TRANSPOSED_ROWS:
        return matrix.contiguous()
    blocks = matrix.T.unflatten(0, (-1, TRANSPOSED_ROWS)).mT.contiguous()
    return torch.flatten(blocks.transpose(0, 1), 1)

"""A stack of recurrent layers. In a CUDA graph they run at once, each a chunk of time behind the one below.

One layer's steps are too small to fill a GPU. Autograd runs each backward step on its forward step's stream, so the
backward pass overlaps in the same way.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ulmfit.kernels.graph import in_graphed_step, side_stream, suits_triton
from ulmfit.kernels.lstm import State

# Each chunk adds its own weight gradients to the sum.
FEWEST_STEPS, MOST_CHUNKS = 14, 12

type Run = Callable[[Tensor, Any, State], tuple[Tensor, State]]  # takes inputs, one of the layers, and its state


def through_layers(
    run: Run, inputs: Tensor, layers: Sequence[Any], state: list[State]
) -> tuple[list[Tensor], list[State]]:
    """`inputs` and each layer's outputs, and the final state."""
    chunks = min(MOST_CHUNKS, len(inputs) // FEWEST_STEPS) if in_graphed_step() and suits_triton(inputs) else 1
    depths, state = [inputs], list(state)
    if chunks <= 1:
        for depth, layer in enumerate(layers):
            outputs, state[depth] = run(depths[-1], layer, state[depth])
            depths.append(outputs)
        return depths, state

    main, parts = torch.cuda.current_stream(), [list[Tensor]() for _ in layers]
    streams = [side_stream(inputs.device, depth) for depth in range(len(layers))]
    for chunk in inputs.split(math.ceil(len(inputs) / chunks)):
        for depth, (layer, stream, below) in enumerate(zip(layers, streams, [main, *streams], strict=False)):
            stream.wait_stream(below)
            for used in tree_leaves([chunk, layer, state[depth]]):
                if isinstance(used, Tensor):
                    used.record_stream(stream)  # or the stream that made it could reuse its memory too early
            with torch.cuda.stream(stream):
                chunk, state[depth] = run(chunk, layer, state[depth])
            parts[depth].append(chunk)
    main.wait_stream(streams[-1])
    return [inputs, *map(torch.cat, parts)], state

"""Adaptive embeddings (Baevski and Auli 2019), and the adaptive softmax (Grave et al. 2017) tied to them.

Tokens are ordered by frequency and cut into bands. Band n, counting from 0, has a table `shrink ** n` times narrower
than the model, and a projection to the model's width. The softmax chooses among the first band's tokens and the other
bands, and then among the chosen band's tokens.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.kernels.loss import NONE_IGNORED, decoder_loss


class AdaptiveEmbedding(nn.Module):
    ranks: Tensor  # each token's place in the order of frequency

    def __init__(self, vocabulary_size: int, width: int, cutoffs: tuple[int, ...], shrink: int) -> None:
        super().__init__()
        self.bands = list(itertools.pairwise([0, *cutoffs, vocabulary_size]))
        widths = [max(1, width // shrink**band) for band in range(len(self.bands))]
        self.tables = nn.ParameterList(
            torch.empty(end - start, narrow).uniform_(-0.1, 0.1)
            for (start, end), narrow in zip(self.bands, widths, strict=True)
        )
        # With this gain, every band's vectors start as long as those of a full table.
        self.projections = nn.ParameterList(
            nn.init.orthogonal_(torch.empty(narrow, width), (width / narrow) ** 0.5) for narrow in widths
        )
        self.register_buffer("ranks", torch.arange(vocabulary_size))

    def order_by(self, counts: Tensor) -> None:
        self.ranks.copy_(counts.argsort(descending=True, stable=True).argsort())

    def forward(self, tokens: Tensor) -> Tensor:
        # Every band looks up every token, so that shapes are fixed, as CUDA graphs and the export need.
        ranks = self.ranks[tokens]
        narrow = [
            functional.embedding((ranks - start).clamp(0, end - start - 1), table)
            * ((ranks >= start) & (ranks < end))[..., None]
            for (start, end), table in zip(self.bands, self.tables, strict=True)
        ]
        return torch.cat(narrow, dim=-1) @ torch.cat(list(self.projections))

    def whole(self) -> Tensor:
        """Every token's vector."""
        pairs = zip(self.tables, self.projections, strict=True)
        return torch.cat([table @ projection for table, projection in pairs])[self.ranks]

    def extended(self, vectors: Tensor) -> dict[str, Tensor]:
        """The weights with a token added for each of `vectors`. They lead the first band, which can hold any vector."""
        rows = vectors @ torch.linalg.pinv(self.projections[0])
        ranks = torch.cat([self.ranks + len(vectors), torch.arange(len(vectors), device=self.ranks.device)])
        return self.state_dict() | {"tables.0": torch.cat([rows, self.tables[0]]), "ranks": ranks}


class AdaptiveSoftmax(nn.Module):
    """It has weights only for choosing a band. The tokens' vectors and biases are passed in."""

    def __init__(self, width: int, later_bands: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(later_bands, width))
        self.bias = nn.Parameter(torch.zeros(later_bands))

    def loss(self, hidden: Tensor, targets: Tensor, embedding: AdaptiveEmbedding, bias: Tensor) -> Tensor:
        """Summed over the targets. A later band's logits are computed only for the rows whose target is in it."""
        first, *later = self._decoders(embedding, bias, hidden.dtype)
        choices = ranks = embedding.ranks[targets]
        losses = []
        for band, decoder in enumerate(later, 1):
            start, end = embedding.bands[band]
            inside = (ranks >= start) & (ranks < end)
            choices = torch.where(inside, len(embedding.tables[0]) + band - 1, choices)
            if inside.any():
                narrow = hidden[inside] @ embedding.projections[band].to(hidden.dtype).T
                losses.append(decoder_loss(narrow, *decoder, ranks[inside] - start, NONE_IGNORED))
        return sum(losses, decoder_loss(hidden, *first, choices, NONE_IGNORED))

    def log_probabilities(self, hidden: Tensor, embedding: AdaptiveEmbedding, bias: Tensor) -> Tensor:
        """Of every token, by its id."""
        first, *later = self._decoders(embedding, bias, hidden.dtype)
        choices, size = functional.linear(hidden, *first).log_softmax(-1), len(embedding.tables[0])
        by_rank = [choices[..., :size]]
        for band, decoder in enumerate(later, 1):
            within = functional.linear(hidden @ embedding.projections[band].T, *decoder).log_softmax(-1)
            by_rank.append(choices[..., size + band - 1, None] + within)
        return torch.cat(by_rank, dim=-1)[..., embedding.ranks]

    def _decoders(self, embedding: AdaptiveEmbedding, bias: Tensor, dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
        """Each band's matrix and bias. The first band's are projected, and end with the other bands' rows."""
        tables = list(embedding.tables)
        biases = list(torch.empty_like(bias).scatter(0, embedding.ranks, bias).split(list(map(len, tables))))
        tables[0] = torch.cat([tables[0] @ embedding.projections[0], self.weight])
        biases[0] = torch.cat([biases[0], self.bias])
        return [(table.to(dtype), part.to(dtype)) for table, part in zip(tables, biases, strict=True)]

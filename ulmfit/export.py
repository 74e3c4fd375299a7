"""A classifier as one ONNX graph with int8 weights: both directions, the n-grams and the calibration."""

import io
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from ulmfit.classifier import Classifier
from ulmfit.errors import UserError
from ulmfit.files import replacing_folder, write_json
from ulmfit.labels import Classes, LabelSets, Numbers
from ulmfit.model_folder import CONFIG, FORMAT_VERSION, require_replaceable
from ulmfit.nn.bpt3c import Reading, Span
from ulmfit.nn.classifier_network import ClassifierNetwork
from ulmfit.nn.dropout import NO_DROPOUT
from ulmfit.nn.pooling import Summary
from ulmfit.text.documents import Direction
from ulmfit.text.tokenizer import PAD, START, TOKENIZER_FILE

KIND = "model export"
GRAPH = "model.onnx"
INPUTS = ["ids", "second_ids"]
OPSET = 17


class _Graph(nn.Module):
    """The networks' own layers, over whole texts: a graph cannot hold BPT3C's loop."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model, self.networks = model, nn.ModuleList(model.networks.values())

    def forward(self, *texts: Tensor) -> Tensor:
        """Each text has shape (rows, time), and is padded at its end."""
        tokens = (texts[0] if len(texts) == 1 else _stacked(*texts)).T
        each = [
            self.model.labels.estimates(network.outputs(_read(network, tokens, direction), NO_DROPOUT))
            for direction, network in self.model.networks.items()
        ]
        margins = self.model.ngrams.margins(texts[0]) if self.model.ngrams else None
        return self.model.concluded(torch.stack(each).mean(0), margins).float()


def _stacked(first: Tensor, second: Tensor) -> Tensor:
    """A pair's texts as one batch, because the quantizer cannot take two LSTM operators that share their weights."""
    longest = torch.maximum(*((ids != PAD).sum(1).amax() for ids in (first, second)))
    padded = (torch.cat([ids, torch.full_like(other, PAD)], 1) for ids, other in [(first, second), (second, first)])
    return torch.cat([ids[:, :longest] for ids in padded])


def _read(network: ClassifierNetwork, tokens: Tensor, direction: Direction) -> list[Reading]:
    encoder, real, rows = network.encoder, tokens != PAD, tokens.shape[1]
    lengths, places = real.sum(0), torch.arange(tokens.shape[0])[:, None]
    if direction == "backward":
        tokens = tokens.gather(0, torch.where(real & (places > 0), lengths - places, places))
    depths = encoder(tokens, encoder.zero_state(rows), encoder.draw(rows, NO_DROPOUT, torch.float32))[0]
    nothing_earlier = Summary.empty(rows, encoder.architecture.width, tokens.device)
    if not network.alignment:
        return [Reading(depths, real, nothing_earlier)]
    # Alignment takes memory for every two tokens, so it is given only those that it covers in training.
    covered = places[: network.span] + Span.for_gradients(network.span).starts(lengths)
    real, covered = covered < lengths, torch.minimum(covered, lengths - 1)
    depths = [depth[covered, torch.arange(rows)] for depth in depths]
    halves = (slice(rows // 2), slice(rows // 2, None))
    return [Reading([depth[:, half] for depth in depths], real[:, half], nothing_earlier) for half in halves]


def export(model: Classifier, folder: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    if model.tokenizer.words:
        raise UserError("An export is read with sentencepiece, so it needs a model of subwords. This one has words.")
    require_replaceable(folder, KIND, [CONFIG, GRAPH, TOKENIZER_FILE])
    inputs, traced = INPUTS[: model.texts], io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # Only the tracing exporter keeps an LSTM as one operator, for any length. It warns of its age and of tracing.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Graph(model).cpu().eval(),
            tuple(torch.full((2, 5), START) for _ in inputs),
            traced,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=["estimates"],
            dynamic_axes={name: {0: "rows", 1: f"{name}_time"} for name in inputs} | {"estimates": {0: "rows"}},
            opset_version=OPSET,
            dynamo=False,
        )
    with replacing_folder(folder) as draft:
        logging.disable(logging.WARNING)  # its advice on pre-processing goes to the root logger
        try:
            # The small head stays in float32. The reduced range keeps CPUs without VNNI from overflowing.
            quantize_dynamic(
                onnx.load_from_string(traced.getvalue()),
                draft / GRAPH,
                op_types_to_quantize=["LSTM", "Gather"],
                per_channel=True,
                reduce_range=True,
            )
        finally:
            logging.disable(logging.NOTSET)
        model.tokenizer.save(draft)
        write_json(
            draft / CONFIG, {"format_version": FORMAT_VERSION, "kind": KIND, "inputs": inputs, **_meaning(model)}
        )


def _meaning(model: Classifier) -> dict[str, object]:
    labels = model.labels
    meaning: dict[str, object] = {"task": labels.task, "padding": PAD}
    if not isinstance(labels, Numbers):
        meaning["labels"] = list(map(model.origin.value, labels.names))
    if isinstance(labels, Classes):
        meaning["weights"] = labels.weights().tolist()
    if isinstance(labels, LabelSets):
        meaning |= {"thresholds": labels.thresholds().tolist(), "at_least_one": labels.at_least_one}
    return meaning

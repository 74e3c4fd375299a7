"""Run with `python -m unittest tests.gpu.test_cuda`, which needs only the engine's dependencies."""

import functools
import unittest
from dataclasses import replace
from unittest import mock

import numpy as np
import torch

from tests import tiny
from tests.kernel_checks import TOLERANCE, loss_error, lstm_error, worst_error
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.explanation import explain
from ulmfit.hardware import Hardware
from ulmfit.kernels.graph import GraphedStep
from ulmfit.kernels.loss import torch_cross_entropy
from ulmfit.kernels.lstm import library_lstm, stepwise_lstm
from ulmfit.language_model import LanguageTuning
from ulmfit.nn.adversary import Adversary
from ulmfit.nn.bpt3c import read_ending
from ulmfit.nn.classifier_network import ClassifierNetwork, Head
from ulmfit.nn.dropout import NO_DROPOUT, Dropout, draw_mask
from ulmfit.nn.encoder import Architecture, Encoder
from ulmfit.text.batches import Texts
from ulmfit.training.averaging import Averaging
from ulmfit.training.unfreezing import thaw

FULL_SIZE = {"steps": 70, "rows": 100, "width": 400, "units": 1152}


@unittest.skipUnless(torch.cuda.is_available(), "needs a CUDA GPU")
class OnCuda(unittest.TestCase):
    def setUp(self):
        self.runtime = Hardware().activate()
        self.enterContext(mock.patch("ulmfit.training.meter.FEWEST_GPU_STEPS_BETWEEN_REPORTS", 1))

    def test_triton_cells_match_float64(self):
        from ulmfit.kernels import triton_cells

        implementation = functools.partial(stepwise_lstm, cells=triton_cells)
        self.assertLess(lstm_error(implementation, torch.bfloat16, "cuda", **FULL_SIZE), TOLERANCE[torch.bfloat16])

    def test_cudnn_matches_float64(self):
        for dtype in TOLERANCE:  # cuDNN computes float32 as TF32, so it gets the looser tolerance too
            self.assertLess(lstm_error(library_lstm, dtype, "cuda", **FULL_SIZE), TOLERANCE[torch.bfloat16])

    def test_losses_match_float64(self):
        from ulmfit.kernels.triton_loss import triton_cross_entropy

        for cross_entropy in (triton_cross_entropy, torch_cross_entropy):
            for words in (30_000, 70_001):
                error = loss_error(cross_entropy, torch.bfloat16, "cuda", rows=300, width=400, words=words)
                self.assertLess(error, TOLERANCE[torch.bfloat16])

    def test_each_replay_draws_new_masks(self):
        step = GraphedStep(lambda batch: draw_mask((1000,), 0.5, batch), self.runtime.device)
        masks = {tuple(step(torch.zeros(1)).tolist()) for _ in range(8)}
        self.assertEqual(len(masks), 8)

    def test_graphed_training_follows_the_cpu(self):
        from ulmfit.kernels import triton_cells

        train, validation = (tiny.documents(tiny.rows(count, seed)[0]) for count, seed in [(3000, 0), (200, 1)])

        def curve(runtime, optimizer):
            settings = LanguageTuning(
                epochs=2, batch_size=8, window=30, optimizer=optimizer, thaw_epochs=0.1, dropout=NO_DROPOUT
            )
            reports = []
            tiny.language_model().fit(train, validation, settings, runtime, reports.append)
            return [report.values["loss"] for report in reports if "loss" in report.values]

        for optimizer in ("adamw", "muon"):
            expected = curve(tiny.CPU, optimizer)
            with mock.patch.object(triton_cells, "backward", wraps=triton_cells.backward) as kernel:
                np.testing.assert_allclose(curve(self.runtime, optimizer), expected, rtol=0.02)
            kernel.assert_called()
            in_float32 = replace(self.runtime, dtype=torch.float32)
            np.testing.assert_allclose(curve(in_float32, optimizer), expected, rtol=0.02)
            with mock.patch("ulmfit.kernels.graph._has_triton", return_value=False):
                np.testing.assert_allclose(curve(self.runtime, optimizer), expected, rtol=0.02)

    def test_each_technique_trains_as_on_the_cpu(self):
        train, validation = (tiny.documents(tiny.rows(count, seed)[0]) for count, seed in [(3000, 0), (200, 1)])
        adaptive = replace(tiny.ARCHITECTURE, embedding="adaptive", cutoffs=(5, 12))
        for architecture, changes in [
            (tiny.ARCHITECTURE, {"variable_window": True}),
            (tiny.ARCHITECTURE, {"averaging": Averaging(kind="ema"), "unfreezing": "chain_thaw"}),
            (tiny.ARCHITECTURE, {"sampled_softmax": True, "negatives": 200}),
            (adaptive, {}),
            (replace(adaptive, softmax="adaptive"), {}),
        ]:
            settings = LanguageTuning(epochs=2, batch_size=8, window=20, dropout=NO_DROPOUT, **changes)
            on_gpu, on_cpu = (
                tiny.language_model(architecture=architecture).fit(train, validation, settings, runtime, tiny.ignore)
                for runtime in (self.runtime, tiny.CPU)
            )
            np.testing.assert_allclose(on_gpu["loss"], on_cpu["loss"], rtol=0.03, err_msg=f"{architecture} {changes}")

    def test_a_graphed_step_has_the_gradients_of_an_eager_one(self):
        """At full size, where the layers' streams really overlap; with long texts, pairs, and frozen layers."""
        torch.manual_seed(0)
        documents = tiny.documents([" ".join(tiny.rows(count % 40 + 1, count)[0]) for count in range(64)])
        dropout, dtype = Dropout(output=0), self.runtime.dtype
        for columns, thawed in [(1, range(5)), (2, range(5)), (1, range(3, 5)), (1, range(1, 2))]:
            network = ClassifierNetwork(Encoder(400, Architecture()), Head(span=128), columns, 2).cuda()
            thaw(network.layer_groups(), thawed)
            learning = [weights for weights in network.encoder.parameters() if weights.requires_grad]

            def gradients(endings, network=network, learning=learning):
                draw = network.encoder.draw(endings[0].tokens.shape[1], dropout, dtype)
                depths = [depth for each in endings for depth in read_ending(network.encoder, each, draw).depths]
                total = sum(depth.float().square().sum() for depth in depths)
                return torch.cat([part.flatten() for part in torch.autograd.grad(total, learning)])

            graphed = GraphedStep(gradients, self.runtime.device)
            sizes = [weights.numel() for weights in learning]
            for rows in [np.arange(2), np.arange(64), np.arange(8), np.arange(64)[::-1], np.arange(8)]:
                endings = network.endings([Texts(documents, rows, "forward")] * columns, dropout, dtype)
                torch.manual_seed(len(rows))
                found = graphed(endings)
                torch.manual_seed(len(rows))
                error = worst_error(found.split(sizes), gradients(endings).cpu().split(sizes))
                self.assertLess(error, 2 * TOLERANCE[dtype], (columns, thawed, len(rows)))

    def test_a_graphed_step_finds_the_nudges_of_an_eager_one(self):
        torch.manual_seed(0)
        documents = tiny.documents([" ".join(tiny.rows(count % 40 + 1, count)[0]) for count in range(64)])
        network = ClassifierNetwork(Encoder(400, Architecture()), Head(span=128), 1, 2).cuda().eval()
        adversary, dtype = Adversary(torch.tensor([0.1]).cuda(), torch.sum), self.runtime.dtype

        def gradient(endings):
            loss = network(endings, NO_DROPOUT, dtype, adversary).sum()
            return torch.autograd.grad(loss, network.encoder.stack()[0].weight_ih)[0]

        graphed = GraphedStep(gradient, self.runtime.device)
        for rows in [np.arange(2), np.arange(64), np.arange(64)[::-1]]:
            endings = network.endings([Texts(documents, rows, "forward")], NO_DROPOUT, dtype)
            self.assertLess(worst_error([graphed(endings)], [gradient(endings).cpu()]), 4 * TOLERANCE[dtype])

    def test_a_classifier_trained_here_predicts_alike_on_the_cpu(self):
        texts, labels = tiny.rows(200)
        settings = ClassifierTuning(epochs=8, batch_size=16, learning_rate=0.01, ngrams=False)
        for columns in ([texts], [texts, texts[::-1]]):
            train = tiny.examples(labels, *columns)
            model = finetune_classifier(
                [tiny.language_model()], "single", train, train, settings, self.runtime, tiny.ignore
            ).model
            self.assertGreater(np.mean(model.predict(columns, self.runtime) == labels), 0.9)
            long = [tiny.documents([*texts, " ".join(texts), " ".join(texts[:9])])] * len(columns)
            on_gpu, on_cpu = (model.estimates(long, runtime) for runtime in (self.runtime, tiny.CPU))
            np.testing.assert_allclose(on_gpu, on_cpu, atol=0.1)
            if len(columns) == 1:
                words = explain(model, ["the old hammer"], self.runtime, 1000).texts[0]
                self.assertEqual(max(words, key=lambda word: word.weight).text, "hammer")

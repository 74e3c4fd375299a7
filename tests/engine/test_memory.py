import platform

import psutil
import pytest
import torch

from tests import tiny
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.kernels.memory import SCATTERING_PASSES, reusing_memory

HOLE = 2**28  # bytes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep memory")
def test_training_on_small_batches_returns_the_heaps_holes_as_it_goes():
    texts, labels = tiny.rows(2 * SCATTERING_PASSES * 8)
    rows, resident = tiny.examples(labels, texts), psutil.Process().memory_info
    with reusing_memory(then_returning=True):
        torch.ones(HOLE, dtype=torch.uint8)
        sizes = [resident().rss]
        settings = ClassifierTuning(epochs=1, batch_size=8, unfreezing="all", ngrams=False)
        finetune_classifier(
            [tiny.language_model()], "single", rows, rows, settings, tiny.CPU, lambda _: sizes.append(resident().rss)
        )
    assert max(sizes) - sizes[-1] > HOLE / 2

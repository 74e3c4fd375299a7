"""Each word's weight in a decision: how much the decision weakens when the word is left out.

It needs only predictions, so it is the same for every task and device. A long text is weighed a few words at a time.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ulmfit.classifier import Classifier
from ulmfit.hardware import Runtime
from ulmfit.labels import Classes, Numbers

_UNSPACED = "\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"  # Thai, Japanese and Chinese: a character is a word
WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)\s*")
FEWEST_PARTS = 4


class Part(NamedTuple):
    text: str
    weight: float  # in log-odds, or in the number's own units


class Explanation(NamedTuple):
    prediction: Any
    subject: str  # the label that the weights are for; empty for a number
    estimate: float  # its probability, or the number
    texts: list[list[Part]]  # joined, each text's parts are the text

    def largest(self) -> float:
        return max((abs(part.weight) for parts in self.texts for part in parts), default=0) or 1


def explain(model: Classifier, texts: Sequence[str], runtime: Runtime, characters: int) -> Explanation:
    """The model reads about `characters` in all, which sets how finely the texts are cut."""
    count = max(FEWEST_PARTS, characters // (len(texts) * sum(map(len, texts)) + 1))
    cut = [_parts(text, count) for text in texts]
    variants = [list(texts)]
    for side, parts in enumerate(cut):
        for at in range(len(parts)):
            variants.append([*texts[:side], "".join(parts[:at] + parts[at + 1 :]), *texts[side + 1 :]])
    labels = model.labels
    if isinstance(labels, Numbers):
        # At either end of the range, every word would seem to weigh nothing.
        model = replace(model, labels=Numbers(labels.mean, labels.deviation))
    estimates = model.estimates_for([list(column) for column in zip(*variants, strict=True)], runtime)
    best = int(labels.best(estimates)[0] if isinstance(labels, Classes) else estimates[0].argmax())
    if isinstance(labels, Numbers):
        subject, strength, estimates = "", estimates[:, 0], estimates.clip(labels.least, labels.most)
    else:
        subject, strength = labels.names[best], special.logit(np.clip(estimates[:, best], 1e-12, 1 - 1e-12))
    weights = iter((strength[0] - strength[1:]).tolist())
    weighed = [[Part(part, next(weights)) for part in parts] for parts in cut]
    return Explanation(labels.decide(estimates[:1])[0], subject, float(estimates[0, best]), weighed)


def _parts(text: str, most: int) -> list[str]:
    words = WORD.findall(text.strip())
    size = math.ceil(len(words) / most) or 1
    return ["".join(words[at : at + size]) for at in range(0, len(words), size)]

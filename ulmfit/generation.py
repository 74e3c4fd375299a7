"""Sampling text from a language model."""

import torch

from ulmfit.language_model import LanguageModel
from ulmfit.text.tokenizer import END, PAD, START, UNKNOWN

NUCLEUS = 0.95  # the long tail of unlikely pieces is never drawn


@torch.no_grad()
def continuation(model: LanguageModel, prompt: str, tokens: int, temperature: float, seed: int | None) -> str:
    """What follows `prompt`, up to the document's end or `tokens` pieces. Temperature 0 takes the likeliest."""
    network, given = model.network, model.tokenizer.encode([prompt])[0]
    chance = torch.Generator()
    chance.seed() if seed is None else chance.manual_seed(seed)
    draw, state, unread, ids = network.draw_for_inference(torch.float32), network.zero_state(1), given, list(given)
    never = [UNKNOWN, PAD] if model.tokenizer.words else [UNKNOWN, PAD, END]  # among words, END ends a line
    for step in range(tokens):
        depths, state = network(torch.tensor(unread)[:, None], state, draw)
        logits = network.log_probabilities(depths[-1][-1, 0])
        # The next document's start token is what ends this one.
        logits[[*never, *[START] * (step == 0)]] = -torch.inf
        likelihoods, pieces = ((logits - logits.max()) / max(temperature, 1e-6)).softmax(0).sort(descending=True)
        likelihoods[likelihoods.cumsum(0) - likelihoods > NUCLEUS] = 0
        unread = [int(pieces[torch.multinomial(likelihoods, 1, generator=chance)])]
        if unread == [START]:
            break
        ids += unread
    return model.tokenizer.decode(ids).removeprefix(model.tokenizer.decode(given))

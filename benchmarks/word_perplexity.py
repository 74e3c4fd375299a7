"""Word-level test perplexity on WikiText-2, beside AWD-LSTM's 65.8. It is sized for ten minutes on an H100.

The model is `base` with AWD-LSTM's dropouts for this corpus, trained by AdamW with a moving average of the weights.
The validation split chooses the epoch.
"""

import argparse
import time

import pandas as pd

from benchmarks.common import announced_runtime, data_folder
from tasks.data.cleaning import wikitext_articles
from ulmfit.language_model import LanguageModel, Pretraining
from ulmfit.nn.dropout import Dropout
from ulmfit.nn.encoder import Architecture
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import TokenizerTraining, train_tokenizer
from ulmfit.training.averaging import Averaging
from ulmfit.training.progress import show_progress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=float, default=120)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    options = parser.parse_args()
    runtime, started = announced_runtime(), time.perf_counter()
    folder = data_folder() / "hub/Salesforce/wikitext/wikitext-2-v1"
    articles = [
        list(wikitext_articles(pd.read_parquet(folder / f"{split}.parquet")["text"]))
        for split in ("train", "validation", "test")
    ]
    tokenizer = train_tokenizer(articles[0], TokenizerTraining(unit="spaced_word", vocabulary_size=10**6))
    train, validation, test = (Documents.encode(texts, tokenizer) for texts in articles)
    settings = Pretraining(
        epochs=options.epochs,
        batch_size=80,
        optimizer="adamw",
        learning_rate=options.learning_rate,
        variable_window=True,
        dropout=Dropout(embedding=0.1, input=0.65, weight=0.5, hidden=0.2, output=0.4),
        averaging=Averaging(kind="ema", decay=0.999),
    )
    model = LanguageModel.random(tokenizer, "forward", Architecture(), seed=0)
    with show_progress() as progress:
        kept = model.fit(train, validation, settings, runtime, progress)
    print(
        f"Perplexity: validation {kept['perplexity']:.1f}, test {model.score(test, runtime)['perplexity']:.1f},",
        f"after {time.perf_counter() - started:.0f} s",
    )


if __name__ == "__main__":
    main()

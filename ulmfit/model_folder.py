"""How models are stored: `config.json` beside `weights.safetensors`. No pickle, no path and no time is written."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ulmfit.errors import UserError
from ulmfit.files import read_json, replacing_folder, write_json
from ulmfit.text.tokenizer import TOKENIZER_FILE, Tokenizer

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "weights.safetensors"


def write_model(
    folder: Path,
    kind: str,
    config: dict[str, Any],
    weights: dict[str, Tensor],
    tokenizer: Tokenizer,
    *,
    with_tokenizer: bool,
) -> None:
    """Writes atomically. The config always records the tokenizer's identity."""
    require_replaceable(folder, kind)
    with replacing_folder(folder) as draft:
        write_json(
            draft / CONFIG,
            {"format_version": FORMAT_VERSION, "kind": kind, **config, "tokenizer": tokenizer.fingerprint},
        )
        (draft / WEIGHTS).write_bytes(
            save({name: value.detach().cpu().contiguous() for name, value in weights.items()})
        )
        if with_tokenizer:
            tokenizer.save(draft)


def require_replaceable(folder: Path, kind: str, files: Collection[str] = (CONFIG, WEIGHTS, TOKENIZER_FILE)) -> None:
    """Only an empty folder or an earlier model of this kind may be replaced. Other tools use the same file names."""
    if folder.resolve() == Path.cwd():
        raise UserError("A model replaces its whole folder, so it cannot go in the current one. Name a new folder.")
    if not folder.exists():
        return
    with suppress(OSError, ValueError, KeyError, TypeError):
        present = {file.name for file in folder.iterdir()} - {".DS_Store"}
        if not present or (present <= set(files) and read_json(folder / CONFIG)["kind"] == kind):
            return
    raise UserError(f"{folder} holds something other than a {kind}, so it was left alone. Choose another folder.")


@contextmanager
def reading_model(folder: Path, kind: str, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
    """Yields the config. Whatever is found missing or misshapen in the block is reported as damage to the folder."""
    try:
        config = read_json(folder / CONFIG)
        if config["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} was written by a newer ulmfit (format {config['format_version']}). Upgrade ulmfit."
            )
        if config["kind"] != kind:
            raise UserError(f"{folder} holds a {config['kind']}, where a {kind} is needed.")
        if config["tokenizer"] != tokenizer.fingerprint:
            raise UserError(
                f"The weights in {folder} were trained with another tokenizer than the one stored with them."
            )
        yield config
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise UserError(f"{folder} is not a whole model folder: copy or train it again. ({error!r})") from error


def read_weights(folder: Path) -> dict[str, Tensor]:
    """A matrix may be stored as int8, beside `<name>.scale` with a factor for each row."""
    stored = load_file(folder / WEIGHTS)
    return {
        name: value * stored[f"{name}.scale"] if value.dtype == torch.int8 else value
        for name, value in stored.items()
        if not name.endswith(".scale")
    }

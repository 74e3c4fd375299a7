"""The whole of `params.yaml`, and the rules that hold between its settings."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from tasks.data.glue_tasks import GLUE_TASKS
from tasks.data.source import Corpus, Source
from tasks.data.splits import require_path
from tasks.distributed.settings import Distributed
from tasks.glue import Glue
from tasks.pretrain import Pretrain
from tasks.promotion import Promotion
from tasks.stage import look_up
from tasks.tokenize import Tokenize
from ulmfit.classifier_tuning import ClassifierTuning
from ulmfit.errors import UserError
from ulmfit.hardware import Hardware
from ulmfit.labels import require_suitable
from ulmfit.language_model import LanguageModel, LanguageTuning
from ulmfit.nn.encoder import Architecture
from ulmfit.settings import About, described_fields, override
from ulmfit.text.documents import Direction
from ulmfit.text.tokenizer import Tokenizer
from ulmfit.text.vocabulary import Growth

SHIPPED = "ulmfit/pretrained"
RESERVED_SPLITS = ("train", "validation", "test", "unlabeled")


@dataclass(frozen=True, kw_only=True)
class Target:
    source: Annotated[Source, About("its data")] = Source()
    finetune_lm: Annotated[dict[str, Any], About("changes to that section, for this target")] = field(
        default_factory=dict
    )
    finetune_classifier: Annotated[dict[str, Any], About("likewise")] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Params:
    hardware: Annotated[Hardware, About("the same seed gives the same weights on the same CPU and threads")] = (
        Hardware()
    )
    distributed: Annotated[Distributed, About("language models, on several GPUs or machines")] = Distributed()
    start: Annotated[str, About(f"a language model's folder: {SHIPPED}/small or base, or your own")] = (
        f"{SHIPPED}/small"
    )
    directions: Annotated[tuple[Direction, ...], About("with both, the two classifiers are averaged")] = (
        "forward",
        "backward",
    )
    corpus: Annotated[Corpus, About("the text to pretrain on")] = Corpus()
    tokenize: Annotated[Tokenize, About("the sentencepiece tokenizer")] = Tokenize()
    pretrain: Annotated[Pretrain, About("the general language model")] = Pretrain()
    vocabulary: Annotated[Growth, About("for a target's text that the tokenizer cuts badly")] = Growth()
    finetune_lm: Annotated[LanguageTuning, About("the language model, on each target's text")] = LanguageTuning()
    finetune_classifier: Annotated[ClassifierTuning, About("each target's classifier")] = ClassifierTuning()
    glue: Annotated[Glue, About("for the targets that are GLUE tasks")] = Glue()
    promotion: Annotated[Promotion, About("of a new classifier to its target's champion")] = Promotion()
    targets: Annotated[dict[str, Target], About("the labelled data sets")] = field(default_factory=dict)


def parse_params(written: Any) -> Params:
    """Refuses unknown names, bad values, and settings that cannot work together."""
    params = override(Params(), written)
    # DVC reads these keys itself, so they cannot be left to their defaults.
    target_keys = [
        f"targets.{name}.{key}" for name in params.targets for key in (*described_fields(Target), "source.path")
    ]
    inner_keys = ["corpus.path", "tokenize.train", "pretrain.enabled", "distributed.processes", "distributed.nodes"]
    for key in [*described_fields(Params), *inner_keys, *target_keys]:
        look_up(written, key)
    params.promotion.words()
    params.distributed.host_and_port()
    directions = written["directions"]
    if not (isinstance(directions, list) and directions and len(set(directions)) == len(directions)):
        raise UserError("directions must be [forward], [backward] or [forward, backward].")
    if params.tokenize.train and not params.pretrain.random_weights:
        raise UserError(
            "A new tokenizer does not fit the weights of `start`. Set pretrain.random_weights, or unset tokenize.train."
        )
    if params.tokenize.unit != "subword" and not params.tokenize.train:
        raise UserError(
            "A vocabulary of words needs pretraining. Set tokenize.train, pretrain.enabled and pretrain.random_weights."
        )
    for name, target in params.targets.items():
        _check_target(params, target, f"targets.{name}")
    for task, count in Counter(target.source.glue_task for target in params.targets.values()).items():
        if task != "none" and count > 1:
            raise UserError(f"{count} targets have glue_task: {task}. Keep it on the one that should count.")
    return params


def check_inputs(params: Params, root: Path) -> None:
    """Refuses paths that lead nowhere, and a language model that cannot be built or trained as set."""
    sources = {f"targets.{name}.source.path": target.source.path for name, target in params.targets.items()}
    for key, path in {"start": params.start, "corpus.path": params.corpus.path, **sources}.items():
        if not path:
            raise UserError(f"{key} is empty. Name a file or a folder.")
        require_path(root / path)
    tunings = [override(params.finetune_lm, target.finetune_lm) for target in params.targets.values()]
    for architecture in _architectures(params, root / params.start):
        for training in [params.pretrain, *tunings] if params.pretrain.enabled else tunings:
            training.require_suited(architecture)


def _architectures(params: Params, start: Path) -> list[Architecture]:
    """Of the language models that will be trained."""
    wanted, tokenizer = params.pretrain.architecture, Tokenizer.load(start)
    if params.pretrain.random_weights:
        return [wanted.for_vocabulary(params.tokenize.vocabulary_size if params.tokenize.train else len(tokenizer))]
    stored = [LanguageModel.load(start, direction).network.architecture for direction in params.directions]
    for part in ("embedding", "softmax"):
        if getattr(wanted, part) == "adaptive" and any(getattr(one, part) == "full" for one in stored):
            raise UserError(
                f"`start` has no adaptive {part}, so one needs pretraining. "
                "Set pretrain.enabled and pretrain.random_weights."
            )
    return stored


def _check_target(params: Params, target: Target, path: str) -> None:
    source = target.source
    language = override(params.finetune_lm, target.finetune_lm, f"{path}.finetune_lm")
    tuning = override(params.finetune_classifier, target.finetune_classifier, f"{path}.finetune_classifier")
    require_suitable(tuning.metric, source.task)
    for training in (language, tuning):
        training.averaging.require_validation(source.validation_share > 0)
    source.require_sound(f"{path}.source.")
    if source.classes and source.task != "single":
        raise UserError(f"{path}.source.classes names the classes of the task 'single'. Remove it, or change the task.")
    if source.glue_task != "none":
        official = GLUE_TASKS[source.glue_task].source
        for key in ("task", "classes", "positive"):
            if getattr(source, key) != getattr(official, key):
                raise UserError(
                    f"As GLUE's {source.glue_task}, {path}.source.{key} must be {getattr(official, key)!r}."
                )
        if absent := official.more_tests.keys() - source.more_tests.keys():
            raise UserError(f"As GLUE's {source.glue_task}, {path}.source.more_tests needs {', '.join(absent)}.")
    if {source.test, *source.more_tests.values()} & {source.train, *source.unlabeled}:
        raise UserError(f"{path}.source scores a split that it also trains on. Name different splits.")
    for name, count in Counter([*RESERVED_SPLITS, *source.more_tests, *source.predict]).items():
        if count > 1:
            raise UserError(
                f"{path}.source cannot give the name {name!r} to one of more_tests or predict: it is taken."
            )

"""`--set KEY=VALUE`."""

from typing import Any

from ulmfit.errors import UserError


def parsed(assignment: str) -> tuple[str, Any]:
    """The dotted key, and its value read as YAML."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    key, equals, text = assignment.partition("=")
    try:
        if equals:
            return key.strip(), YAML(typ="safe").load(text)
    except YAMLError:
        pass
    raise UserError(
        f"--set takes KEY=VALUE with the value in YAML, such as finetune_classifier.epochs=2, not {assignment!r}."
    )

"""What the three kinds of training have in common. Each recipe's subclass gives its own defaults."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ulmfit.nn.dropout import Dropout
from ulmfit.settings import About
from ulmfit.training.averaging import Averaging
from ulmfit.training.schedules import Schedule
from ulmfit.training.unfreezing import Unfreezing

Descent = Literal["adamw", "muon", "sgd"]


@dataclass(frozen=True, kw_only=True)
class Training:
    epochs: Annotated[float | Literal["auto"], About("may be a fraction; auto: by the amount of data", at_least=0)]
    batch_size: Annotated[int, About("rows in a batch, at most", at_least=1)] = 64
    fewest_steps: Annotated[
        int, About("little data gets fewer rows in a batch, to give an epoch this many steps", at_least=1)
    ] = 32
    optimizer: Annotated[
        Descent, About("adamw, sgd, or muon: on each gate's block of the LSTM, with AdamW elsewhere")
    ] = "adamw"
    learning_rate: Annotated[float, About("the top layer group's peak", above=0)]
    layer_decay: Annotated[
        float, About("discriminative rates: each lower group's is divided by this; 1 is off", at_least=1)
    ] = 1.0
    schedule: Annotated[Schedule, About("slanted_triangle, cosine or constant")] = "slanted_triangle"
    cut_fraction: Annotated[
        float, About("slanted triangle: the share of steps in which the rate rises", at_least=0, below=1)
    ] = 0.1
    rate_ratio: Annotated[float, About("slanted triangle and cosine: the peak rate over the lowest", at_least=1)] = 32.0
    unfreezing: Annotated[Unfreezing, About("all, last (the top group alone), gradual or chain_thaw")] = "all"
    thaw_epochs: Annotated[
        float | Literal["auto"], About("until the next group thaws; auto: one, or less in a short run", at_least=0)
    ] = "auto"
    betas: Annotated[tuple[float, float], About("AdamW's", at_least=0, below=1)] = (0.9, 0.99)
    weight_decay: Annotated[float, About("decoupled, on matrices only", at_least=0)] = 0.01
    gradient_clip: Annotated[float, About("the largest norm of the whole gradient", above=0)] = 0.25
    dropout: Annotated[Dropout, About("AWD-LSTM's five dropouts")] = Dropout()
    averaging: Annotated[Averaging, About("of the weights, over the steps")] = Averaging()
    seed: Annotated[int, About("of this stage alone", at_least=0, below=2**63)] = 0

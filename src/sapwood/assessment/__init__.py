"""How good a fitted model is, in figures and in plain words. It needs no Matplotlib."""

from sapwood.assessment.holdout import Split, hold_out
from sapwood.assessment.scores import Assessment, Baselines

__all__ = ["Assessment", "Baselines", "Split", "hold_out"]

"""How good a model is, in figures and in plain words. It needs no Matplotlib."""

from sapwood.assessment.holdout import Split, as_labels, hold_out, replicates
from sapwood.assessment.scores import Assessment, Baselines, allow_for_replicates, assess

__all__ = [
    "Assessment",
    "Baselines",
    "Split",
    "allow_for_replicates",
    "as_labels",
    "assess",
    "hold_out",
    "replicates",
]

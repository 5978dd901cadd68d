"""How good a model is, in figures and in plain words. It needs no Matplotlib."""

from sapwood.assessment.holdout import Split, as_labels, hold_out
from sapwood.assessment.scores import Assessment, Baselines
from sapwood.assessment.settings import allow_for_replicates, replicates
from sapwood.assessment.validation import assess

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

"""Losses. Every subclass of `Loss` in this package is known by its name."""

import importlib
import pkgutil

from sapwood.losses.base import IDENTITY, LOG, LOSSES, Link, Loss
from sapwood.losses.custom import CustomLoss, find_loss, loss, loss_from_data

__all__ = [
    "IDENTITY",
    "LOG",
    "LOSSES",
    "CustomLoss",
    "Link",
    "Loss",
    "find_loss",
    "loss",
    "loss_from_data",
]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

"""Tables, plots and pages for people to read."""

from sapwood.report.curves import plot_curve
from sapwood.report.dynamics_report import write_dynamics_report
from sapwood.report.effects import plot_effect
from sapwood.report.model_plots import (
    plot_calibration,
    plot_confusion,
    plot_front,
    plot_learning,
    plot_predictions,
    plot_residuals,
)
from sapwood.report.model_report import write_report
from sapwood.report.study_plots import plot_curves, plot_test_errors
from sapwood.report.study_report import print_study, write_study_report
from sapwood.report.study_tables import study_tables
from sapwood.report.text_table import TextTable

__all__ = [
    "TextTable",
    "plot_calibration",
    "plot_confusion",
    "plot_curve",
    "plot_curves",
    "plot_effect",
    "plot_front",
    "plot_learning",
    "plot_predictions",
    "plot_residuals",
    "plot_test_errors",
    "print_study",
    "study_tables",
    "write_dynamics_report",
    "write_report",
    "write_study_report",
]

"""Tables, plots and pages for people to read."""

from sapwood.report.study_plots import plot_curves, plot_test_errors
from sapwood.report.study_report import print_study, write_study_report
from sapwood.report.study_tables import study_tables
from sapwood.report.text_table import TextTable

__all__ = [
    "TextTable",
    "plot_curves",
    "plot_test_errors",
    "print_study",
    "study_tables",
    "write_study_report",
]

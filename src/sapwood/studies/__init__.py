"""Studies: problems × methods × seeds, with stored runs and paired statistics."""

from sapwood.studies.catalog import PROBLEMS, SUITES
from sapwood.studies.methods import Method
from sapwood.studies.papers import PAPERS, beside_published, paper_study
from sapwood.studies.problems import FormulaProblem
from sapwood.studies.results import Results, load_results
from sapwood.studies.runner import run_study
from sapwood.studies.study import Study
from sapwood.studies.study_file import read_study
from sapwood.studies.table_problems import DataProblem, TableProblem

__all__ = [
    "PAPERS",
    "PROBLEMS",
    "SUITES",
    "DataProblem",
    "FormulaProblem",
    "Method",
    "Results",
    "Study",
    "TableProblem",
    "beside_published",
    "load_results",
    "paper_study",
    "read_study",
    "run_study",
]

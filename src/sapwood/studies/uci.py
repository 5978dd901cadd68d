"""The bootstrap paper's four tables, from the UCI Machine Learning Repository."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pooch

from sapwood.studies.problems import LoadedProblem
from sapwood.studies.table_problems import DataProblem
from sapwood.tables import read_table

UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"


@dataclass(frozen=True)
class UciProblem:
    """Two classes in the last column, split 50/50 for each seed."""

    name: str
    path: str
    features: tuple[str, ...]
    class_counts: dict[int, int]

    @property
    def url(self) -> str:
        return f"{os.environ.get('SAPWOOD_UCI_URL', UCI_URL).rstrip('/')}/{self.path}"

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    def load(self, data_dir: Path | None = None) -> LoadedProblem:
        """Read the table from `data_dir`, or else from the cache, downloading it once."""
        path = (data_dir or _cache()) / self.file_name
        if not path.exists():
            if data_dir is not None:
                raise FileNotFoundError(_what_to_fetch(f"{path} is missing", data_dir))
            self._download(path.parent)
        table = self._read(path)
        return DataProblem(self.name, table.iloc[:, :-1], table["class"], test_fraction=0.5).load()

    def _download(self, folder: Path) -> None:
        def download_and_check(url: str, temporary: str, _: object) -> None:
            pooch.HTTPDownloader(timeout=30)(url, temporary, None)
            # Checked before pooch moves it into place: a proxy's error page is never cached.
            self._read(Path(temporary))

        try:
            pooch.retrieve(self.url, None, self.file_name, folder, downloader=download_and_check)
        except (OSError, ValueError) as error:
            cause = (
                "not the expected table" if isinstance(error, ValueError) else type(error).__name__
            )
            message = _what_to_fetch(f"could not download {self.url} ({cause})", folder)
            raise OSError(message) from error

    def _read(self, path: Path) -> pd.DataFrame:
        columns = [*self.features, "class"]
        # From the right, which leaves out the breast cancer table's sample numbers.
        table = read_table(path).frame.iloc[:, -len(columns) :]
        table = table.apply(pd.to_numeric, errors="coerce").dropna()
        counts = table.iloc[:, -1].value_counts().to_dict()
        if table.shape[1] != len(columns) or counts != self.class_counts:
            classes = " and ".join(f"{n} of class {c}" for c, n in self.class_counts.items())
            raise ValueError(
                f"{path} is not the {self.name} table, which has {len(self.features)} features "
                f"and {sum(self.class_counts.values())} complete rows ({classes}); "
                f"replace it with {self.url}"
            )
        return table.set_axis(columns, axis=1).astype(float).astype({"class": int})


def _cache() -> Path:
    return Path(os.environ.get("SAPWOOD_DATA") or pooch.os_cache("sapwood") / "uci")


def _what_to_fetch(cause: str, folder: Path) -> str:
    urls = " ".join(p.url for p in UCI_PROBLEMS if not (folder / p.file_name).exists())
    return f"{cause}. Put these files in {folder}, or in a folder given as --data-dir: {urls}"


UCI_PROBLEMS = (
    UciProblem(
        "BT",
        "blood-transfusion/transfusion.data",
        ("recency", "frequency", "monetary", "time"),
        {0: 570, 1: 178},
    ),
    UciProblem(
        "BUPA",
        "liver-disorders/bupa.data",
        ("mcv", "alkphos", "sgpt", "sgot", "gammagt", "drinks"),
        {1: 145, 2: 200},
    ),
    UciProblem("HS", "haberman/haberman.data", ("age", "year", "nodes"), {1: 225, 2: 81}),
    UciProblem(
        "WBC",
        "breast-cancer-wisconsin/breast-cancer-wisconsin.data",
        (
            "clump_thickness",
            "size_uniformity",
            "shape_uniformity",
            "adhesion",
            "epithelial_size",
            "bare_nuclei",
            "chromatin",
            "nucleoli",
            "mitoses",
        ),
        {2: 444, 4: 239},
    ),
)

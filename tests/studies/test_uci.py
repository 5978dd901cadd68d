"""Against made-up tables of the right shape, on a local server."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from sapwood.cli.study import reproduce
from sapwood.studies import PROBLEMS, SUITES


def made_up(problem):
    rng = np.random.default_rng(0)
    labels = np.repeat(list(problem.class_counts), list(problem.class_counts.values()))
    rows = [[*rng.integers(1, 10, len(problem.features)) + label, label] for label in labels]
    if problem.name == "WBC":
        rows += [[1, 1, 1, 1, 1, "?", 1, 1, 1, 2]] * 16
        rows = [[1_000_000 + number, *row] for number, row in enumerate(rows)]
    if problem.name == "BT":
        rows.insert(0, ["R (a)", "F (b)", "M (c)", "T (d)", '"gave blood"'])
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = tmp_path / "site"
    for problem in SUITES["bootstrap"]:
        (site / problem.path).parent.mkdir(parents=True)
        (site / problem.path).write_text(made_up(problem))
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("SAPWOOD_UCI_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SAPWOOD_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        server.shutdown()


def test_a_table_is_downloaded_once(site):
    first = PROBLEMS["WBC"].load()
    shutil.rmtree(site)
    assert PROBLEMS["WBC"].load().definition() == first.definition()
    train, _, test = first.sample(0)
    assert (train.X.shape, test.X.shape) == ((341, 9), (342, 9))
    assert train.X.to_numpy().max() < 100  # no sample numbers


@pytest.mark.parametrize("text", ["<html>Please log in</html>", "30,64,1,1\n30,62,3,2\n", ""])
def test_a_wrong_download_is_refused_and_not_kept(site, tmp_path, text):
    (site / PROBLEMS["HS"].path).write_text(text)
    with pytest.raises(OSError, match="not the expected table"):
        PROBLEMS["HS"].load()
    assert not list((tmp_path / "cache").iterdir())


def test_when_the_download_fails_the_message_says_what_goes_where(site, tmp_path):
    PROBLEMS["HS"].load()
    shutil.rmtree(site)
    with pytest.raises(OSError, match="could not download") as raised:
        PROBLEMS["BT"].load()
    message = str(raised.value)
    assert str(tmp_path / "cache") in message
    assert [p.name for p in SUITES["bootstrap"] if p.url in message] == ["BT", "BUPA", "WBC"]


def test_a_data_folder_is_checked_and_never_filled_by_downloading(site, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"haberman\.data is missing"):
        PROBLEMS["HS"].load(tmp_path)
    (tmp_path / "haberman.data").write_text(made_up(PROBLEMS["HS"])[:-2] + "1\n")
    with pytest.raises(ValueError, match="225 of class 1 and 81 of class 2"):
        PROBLEMS["HS"].load(tmp_path)


def test_reproduce_bootstrap(site, tmp_path):
    out = tmp_path / "out"
    arguments = ["bootstrap", "--runs", "1", "--jobs", "1", "--out", str(out)]
    result = CliRunner().invoke(reproduce, arguments, catch_exceptions=False)
    runs = pd.read_csv(out / "runs.csv", index_col=["problem", "method"])
    table = pd.read_csv(out / "reproduction.csv", index_col=["problem", "method"])
    assert len(runs) == 16
    assert runs["test_error"].between(0, 0.6).all()
    assert table["test_error_mean"].equals(runs["test_error"])
    assert table.loc[("HS", "bs"), "test_error_mean_published"] == 0.2516
    assert "25.16" in result.output

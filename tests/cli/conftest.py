import json

import pytest
from click.testing import CliRunner

from sapwood.cli import main


@pytest.fixture
def fit_table(tmp_path, monkeypatch):
    """Runs `sapwood fit` on a table whose target is `y`, and saves model.json."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sapwood.cli.checkpoints.user_cache_path", lambda name: tmp_path / "cache")

    def run(table, *options, status=0):
        table.to_csv("table.csv", index=False)
        arguments = ["table.csv", "--target", "y", "--out", "model.json", "--jobs", 1, *options]
        arguments += [] if "--formula" in options else ["--effort", 0.03]
        result = CliRunner().invoke(main, ["fit", *map(str, arguments)])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in options else result

    return run


@pytest.fixture
def page(tmp_path):
    """Reads page.html."""
    from bs4 import BeautifulSoup

    return lambda: BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")

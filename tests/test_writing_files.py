import errno
from pathlib import Path

import pytest

from sapwood._util.files import require_writable, write_text


def test_the_probe_leaves_nothing_and_fails_where_no_file_can_be_made(tmp_path):
    require_writable(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):
        require_writable(tmp_path / "absent")


@pytest.mark.parametrize("step", ["open", "replace"])
def test_a_refusal_names_the_users_file(tmp_path, monkeypatch, step):
    def refuse(path, *_):
        raise PermissionError(errno.EACCES, "Access is denied", str(path))

    path = tmp_path / "model.json"
    path.write_text("earlier")
    with monkeypatch.context() as patch, pytest.raises(PermissionError) as caught:
        patch.setattr(Path, step, refuse)
        write_text(path, "later")
    assert caught.value.filename == str(path) and ".tmp" not in str(caught.value)
    assert ("close it" in str(caught.value)) == (step == "replace")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]

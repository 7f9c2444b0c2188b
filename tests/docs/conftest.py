import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A reader's empty folder, as the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path

import subprocess
import sys
import textwrap

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def script(tmp_path):
    """Runs some code in a new interpreter, and returns what it prints."""

    def run(code):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run

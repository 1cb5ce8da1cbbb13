import logging
import signal
import sys
from types import SimpleNamespace

import pytest

from evolog.cli import main


@pytest.fixture
def evolog_says(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "train", raising=False)
    monkeypatch.setattr(logging.getLogger("evolog"), "propagate", True)
    on_term = signal.getsignal(signal.SIGTERM)

    def command(*arguments):
        monkeypatch.setattr(logging.getLogger("evolog"), "handlers", [])
        monkeypatch.setattr(sys, "argv", ["evolog", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    yield command
    signal.signal(signal.SIGTERM, on_term)
    sys.modules.pop("train", None)

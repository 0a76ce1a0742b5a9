import math

import pytest

from exactrepair.cli import main


@pytest.fixture(scope="session", autouse=True)
def compiled_search():
    """Compile the global search first, so that no test spends its time limit on that."""
    from exactrepair.core.run import Run
    from exactrepair.solvers.exact.kernel import compiled_within

    assert compiled_within(Run(), math.inf)


@pytest.fixture
def program(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder; gives its exit code, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capfd.readouterr()

    monkeypatch.chdir(tmp_path)
    return run

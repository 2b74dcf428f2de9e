"""Fixtures and settings for all tests."""

import os
import signal
import sys
import warnings
from pathlib import Path

import pytest
from hypothesis import settings
from samples import SHAPES, get_exported_methods
from threadpoolctl import threadpool_limits

from subspan.cli import main, printing
from subspan.faces.pretrained_models import has_network_files

# The directory is always set, so that no test or subprocess downloads the networks.
NETWORKS = Path(os.environ.get("SUBSPAN_NETWORKS") or "no-networks").resolve()
os.environ["SUBSPAN_NETWORKS"] = str(NETWORKS)

settings.register_profile("quick", max_examples=15, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def networks():
    """Return the directory of the two face networks, or skip the test if they are missing."""
    if not has_network_files(NETWORKS):
        pytest.skip("SUBSPAN_NETWORKS is not a directory with the networks")
    return NETWORKS


@pytest.fixture(params=SHAPES)
def shape(request):
    """Return each (n_samples, n_features) pair, wide and tall."""
    return SHAPES[request.param]


@pytest.fixture(params=get_exported_methods(), ids=lambda cls: cls.__name__)
def method(request):
    """Return each exported subspace method's class."""
    return request.param


@pytest.fixture
def cli(capfd, monkeypatch):
    """Return a function that runs a command in-process, and returns (exit code, stdout, stderr)."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["subspan", *map(str, arguments)])
        monkeypatch.setattr(printing, "_printed_warnings", set())
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        with warnings.catch_warnings(), pytest.raises(SystemExit) as exit_info:  # noqa: PT012
            warnings.simplefilter("always", UserWarning)
            main()
        return exit_info.value.code or 0, *capfd.readouterr()

    return run_command


@pytest.fixture(autouse=True, scope="session")
def _limit_blas_threads():
    """Limit each parallel test worker to one BLAS thread, instead of one for each core."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield

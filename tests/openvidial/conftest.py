import pytest

from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from tests.commands import run


@pytest.fixture(scope="session")
def small(once):
    """raw/ and data/ of a corpus so small that an epoch is a few updates."""

    def build(directory):
        write_corpus(directory / "raw", {"train": 21, "valid": 7, "test": 3}, images=False)
        run("mmdial prepare openvidial", directory / "raw", directory / "data")

    return once("small-openvidial", build)

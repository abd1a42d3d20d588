import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, one on each core

import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import mmdial_fairseq
from tests.commands import run

mmdial_fairseq.register()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "MMDIAL_TEST_DATA" not in os.environ:
        pytest.skip("MMDIAL_TEST_DATA does not name the folder of real corpora")
    return Path(os.environ["MMDIAL_TEST_DATA"])


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, build)` is a directory that `build(directory)` filled, once for all workers."""
    from filelock import FileLock

    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    base = Path(os.environ.get("MMDIAL_TEST_CACHE", base))  # to keep them between runs

    def get(name, build):
        directory, done = base / f"once-{name}", base / f"once-{name}.done"
        with FileLock(base / f"once-{name}.lock"):
            if not done.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                done.touch()
        return directory

    return get


@pytest.fixture(scope="session")
def scenes(once):
    """What `mmdial demo` leaves. Tests must not write there.

    It has raw/, data/, NV.out, MI-NV.jsonl and so on, and NAME/checkpoint_best.pt for NV, CV, FV,
    backward, coarse and fine.
    """

    def build(directory):
        printed = run("mmdial demo --dir", directory / "demo").out
        (directory / "demo" / "printed.txt").write_text(printed)

    return once("scenes", build) / "demo"

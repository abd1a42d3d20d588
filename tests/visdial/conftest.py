import pytest

from tests.commands import run
from tests.visdial.uneven import TINY, make_dialogs, prepare


@pytest.fixture(scope="session")
def uneven(once):
    """Raw files in train/ and valid/, DATA in data/, and the checkpoints a.pt and b.pt."""

    def build(folder):
        data = prepare(folder, make_dialogs())
        prepare(folder, make_dialogs(9, seed=1), "valid")
        for name, arch in (("a", "dualvd"), ("b", "dualvd_glcap")):
            run(
                "fairseq-train",
                data,
                TINY,
                f"--arch {arch} --batch-size 3 --max-epoch 2 --save-dir",
                folder / name,
            )
            (folder / name / "checkpoint_last.pt").rename(folder / f"{name}.pt")

    return once("visdial-uneven", build)


@pytest.fixture(scope="session")
def demo(once):
    return (
        once("visdial-demo", lambda folder: run("mmdial demo visdial --dir", folder / "demo"))
        / "demo"
    )

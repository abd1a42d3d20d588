import pytest

from mmdial_fairseq.cli import build_app
from tests.commands import run, words

for library in ("av", "timm", "torchvision"):
    pytest.importorskip(library)


@pytest.fixture(scope="session")
def models(once):
    from tests.vision.tiny_models import save_all

    return once("vision-models", save_all)


@pytest.fixture(scope="session")
def tiny(models):
    """The flags that make `mmdial extract` use the tiny models."""
    networks = ["--backbone", models / "backbone", "--detector", models / "detector"]
    return [*networks, "--grid-size 96 --max-objects 4 --precision fp32"]


@pytest.fixture(scope="session")
def mmdial():
    """Runs a command in this process, where the model libraries are already imported."""

    def call(*parts):
        argv = words(*parts)
        build_app(argv[0])(argv, standalone_mode=False)

    return call


@pytest.fixture(scope="session")
def scene_graphs(once, mmdial, tiny):
    """Scene graphs with their feature maps, and a relation encoder trained on them."""
    from tests.vision.scenes import write_scenes

    def build(folder):
        write_scenes(folder)
        mmdial("extract", folder / "images", *tiny, "--grids --out", folder / "grids.h5")
        run(
            "fairseq-train",
            folder,
            "--task scene_graph --arch relation_encoder --hidden-dim 48 --embed-dim 16 "
            "--relation-dim 32 --optimizer adam --lr 5e-3 --batch-size 8 --max-epoch 30 "
            "--validate-interval 30 --save-interval 30 --num-workers 0 --precision fp32 --save-dir",
            folder,
        )

    return once("vision-scenes", build)


@pytest.fixture(scope="session")
def tutorial(once, tiny):
    """What the tutorial leaves. Its `data` is moved to `data.moved`: the API must not need it."""
    from tests.vision.tutorial import follow

    def build(folder):
        follow(folder, tiny)
        (folder / "data").rename(folder / "data.moved")

    return once("vision-tutorial", build)

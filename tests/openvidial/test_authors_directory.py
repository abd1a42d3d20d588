"""A directory made as the authors make theirs: Moses, subword-nmt, fairseq-preprocess."""

import io
import shutil

import numpy as np
import pytest
from sacremoses import MosesTokenizer
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from mmdial_fairseq.data.openvidial.directory import open_directory
from tests.commands import refused, run
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags, field, write_raw

LINES = [
    "I don't know.",
    "You & me, talking?",
    'She said "walking".',
    "Talking, walking.",
    "I know.",
]
OBJECTS = np.arange(1, 61, dtype=np.float32).reshape(5, 3, 4)
MASK = np.arange(3) < np.array([3, 0, 1, 2, 3])[:, None]


@pytest.fixture(scope="module")
def authors(once):
    def build(data):
        tokenized = [MosesTokenizer("en").tokenize(line, return_str=True) for line in LINES]
        with (data / "codes.30000.bpe").open("w") as codes:
            learn_bpe(io.StringIO("\n".join(tokenized)), codes, 8)
        with (data / "codes.30000.bpe").open() as codes:
            text = "".join(f"{line}\n" for line in map(BPE(codes).process_line, tokenized))
        assert "@@" in text and "&" in text
        (data / "text").write_text(text)
        prefixes = [f"--{split}pref {data}/text" for split in ("train", "valid", "test")]
        run("fairseq-preprocess --only-source --task translation --destdir", data, *prefixes)
        for split in ("train", "valid", "test"):
            np.save(data / f"{split}.sent_num.npy", [3, 2])
            np.save(data / f"{split}.offsets.npy", [0, 3])
            OBJECTS[:, 0].tofile(data / f"{split}.features.mmap")
            OBJECTS.tofile(data / f"{split}.objects.mmap")
            MASK.tofile(data / f"{split}.objects_mask.mmap")

    return once("authors", build)


@pytest.fixture
def data(authors, tmp_path):
    return shutil.copytree(authors, tmp_path / "data")


def train(data, arch, how=run):
    return how(
        "fairseq-train",
        data,
        TRAIN,
        arch_flags(arch),
        "--max-update 1 --save-dir",
        data.parent / arch,
    )


def test_it_trains_and_generates_plain_text_unconverted(data, tmp_path):
    before = sorted(data.iterdir())
    train(data, "fine_visual")
    path = tmp_path / "fine_visual/checkpoint_last.pt"
    expected = dict(enumerate(LINES[id] for id in (1, 2, 4)))
    for flags in ("", "--remove-bpe"):
        assert (
            field(run("fairseq-generate", data, GENERATE, "--path", path, flags).out, "T")
            == expected
        )
    assert (
        "objects (default): (5, 3, 4) float32; of all 5 rows, 1 are empty"
        in run("mmdial check", data).out
    )
    assert sorted(data.iterdir()) == before


def test_its_vocabulary_can_be_reused(data, tmp_path):
    raw = write_raw(tmp_path / "raw", LINES, [[0, 1, 2], [3, 4]])
    run("mmdial prepare openvidial", raw, tmp_path / "new", "--tokenizer-from", data)
    assert (tmp_path / "new/train.bin").read_bytes() == (data / "train.bin").read_bytes()
    assert "would be replaced" in refused("mmdial prepare openvidial --overwrite", raw, data)


def test_the_mask_hides_objects_and_a_truncated_copy_will_do(data):
    def read():
        return open_directory(data).split("train").features["default"]["objects"].read(np.arange(5))

    np.testing.assert_array_equal(read(), OBJECTS * MASK[..., None])
    (data / "train.objects.mmap").unlink()
    OBJECTS[:, :2].tofile(data / "train.objects.mmap.2")
    MASK[:, :2].tofile(data / "train.objects_mask.mmap.2")
    np.testing.assert_array_equal(read(), (OBJECTS * MASK[..., None])[:, :2])


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("train.objects.mmap", 0, "train.objects.mmap: this feature file is empty"),
        ("train.objects.mmap", 236, "do not divide into 5 turns of 3 objects"),
        ("train.objects_mask.mmap", 14, "train.objects_mask.mmap: its 14 bytes"),
        ("valid.objects.mmap", 120, "valid.objects.mmap: its objects are 2 wide"),
    ],
)
def test_a_broken_feature_file_is_named(data, name, size, message):
    (data / name).write_bytes((data / name).read_bytes()[:size])
    assert message in train(data, "fine_visual", refused)
    assert message in refused("mmdial check", data)


def test_a_broken_feature_file_does_not_stop_a_model_that_never_reads_it(data):
    (data / "train.objects.mmap").write_bytes(b"")
    assert train(data, "coarse_visual").last("valid_num_updates") == 1


def test_episode_counts_that_disagree_with_the_text_are_refused(data):
    np.save(data / "valid.sent_num.npy", [3, 3])
    assert "valid.sent_num.npy counts 6 turns" in train(data, "no_visual", refused)

"""VisDial's region files, as people have them."""

import base64

import h5py
import numpy as np
import pytest

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.regions import RegionFiles
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.regions import prepare_regions
from tests.commands import run
from tests.visdial.uneven import make_dialogs, write_files

DIALOGS = make_dialogs()
IMAGE_IDS = np.array([dialog["image_id"] for dialog in DIALOGS])


def tsv_lines(dialogs):
    def encoded(array):
        return base64.b64encode(array.tobytes()).decode()

    return [
        f"{d['image_id']}\t640\t480\t{len(d['boxes'])}\t{encoded(d['boxes'])}\t{encoded(d['objects'])}"
        for d in dialogs
    ]


@pytest.mark.parametrize("source", ["h5", "copy", "float64", "tsv"])
def test_regions_are_found_by_id_and_lose_their_padding(tmp_path, source):
    path = write_files(tmp_path, DIALOGS)["features"]
    if source == "tsv":
        path = tmp_path / "regions.TSV"
        path.write_text(
            "\n".join(tsv_lines(make_dialogs(9)[::-1])) + "\n\n", "utf-8-sig", newline="\r\n"
        )
    if source == "float64":
        with h5py.File(path, "a") as file:
            file["image_ids"] = file.pop("image_id")[:].astype("S")
            file.create_dataset(
                "features", data=file.pop("features")[:].astype(float), compression="gzip"
            )

    files = prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=source == "copy")

    assert all((file.path == path) == (source in ("h5", "float64")) for file in files.values())
    assert files.keys() == {"objects", "boxes", "relations"} - (
        {"relations"} if source == "tsv" else set()
    )
    for dialog, regions in zip(
        DIALOGS, RegionFiles(files, IMAGE_IDS).read(np.arange(7)), strict=True
    ):
        for name, values in regions.items():
            np.testing.assert_allclose(values, dialog[name], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[:1] + lines[2:], "no features for 1 of the split's 7 images: 993"),
        (lambda lines: [*lines[:-1], lines[-1][:-9]], "line 7: its features .*cut off"),
        (lambda lines: [*lines[:-1], lines[-1][:20]], "line 7: expected 6 fields"),
        (
            lambda lines: [lines[0].replace("\t3\t", "\t999\t"), *lines[1:]],
            "line 1: num_boxes .* to 256",
        ),
        (
            lambda lines: [
                *tsv_lines([{**DIALOGS[0], "objects": np.float32(1e9) * DIALOGS[0]["objects"]}]),
                *lines[1:],
            ],
            "line 1: .*beyond",
        ),
    ],
)
def test_a_faulty_tsv(tmp_path, spoil, message):
    (tmp_path / "r.tsv").write_text("\n".join(spoil(tsv_lines(DIALOGS))))
    with pytest.raises(InputError, match=message):
        prepare_regions(tmp_path / "r.tsv", IMAGE_IDS, tmp_path / "written", copy=False)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("image_id", np.arange(7), "7 of the split's 7 images: 1000, .*another split"),
        ("image_id", IMAGE_IDS[:5], "a whole number for each of its 7 images"),
        ("image_id", IMAGE_IDS + 0.5, "a whole number for each"),
        ("image_id", 1000, "a whole number for each"),
        ("boxes", np.full((7, 5, 4), np.nan), "row 0: it holds NaN"),
        ("features", np.ones((7, 6)), r"\(images, regions, width\)"),
        ("features", np.full((7, 5, 6), np.nan), "row 0: it holds NaN"),
        ("relations", np.ones((7, 24, 5)), r"must be \(7, 5, 5, 5\)"),
        ("relations", np.ones((7, 16, 5)), r"must be \(7, 5, 5, 5\)"),
        ("boxes", np.ones((7, 5, 6)), r"must be \(7, 5, 4\)"),
    ],
)
@pytest.mark.parametrize("copy", [False, True])
def test_a_faulty_h5(tmp_path, name, values, message, copy):
    path = write_files(tmp_path, DIALOGS)["features"]
    with h5py.File(path, "a") as file:
        del file[name]
        file[name] = values
    with pytest.raises(InputError, match=rf"regions\.h5.*{message}"):
        prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=copy)


def test_two_different_rows_for_one_image_are_refused(tmp_path):
    path = write_files(tmp_path, [*DIALOGS, DIALOGS[0]])["features"]
    assert prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=False)
    path = write_files(tmp_path, [*DIALOGS, {**DIALOGS[1], "image_id": 1000}])["features"]
    with pytest.raises(InputError, match="rows 0 and 7 are both of image 1000"):
        prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=False)


def assert_regions(files, kinds):
    assert files.keys() == kinds
    read = RegionFiles(files, IMAGE_IDS).read(np.arange(7))
    for dialog, regions in zip(DIALOGS, read, strict=True):
        for name, values in regions.items():
            np.testing.assert_allclose(values, dialog[name], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("given", ["r.tsv", "r.tsv.1 r.tsv.0", "a/regions.h5 b/regions.h5"])
def test_a_split_may_come_in_several_files(tmp_path, given):
    for part, (folder, dialogs) in enumerate({"a": DIALOGS[3:], "b": DIALOGS[:4]}.items()):
        (tmp_path / f"r.tsv.{part}").write_text("\n".join(tsv_lines(dialogs)))
        (tmp_path / folder).mkdir()
        write_files(tmp_path / folder, dialogs)
    flags = [word for name in given.split() for word in ("--features", tmp_path / name)]
    dialogs, data = write_files(tmp_path, DIALOGS)["dialogs"], tmp_path / "data"
    run("mmdial prepare visdial", dialogs, data, "--split train --min-count 1", *flags)
    files = Manifest.load(data, "visdial").split("train").features["default"]
    assert_regions(files, {"objects", "boxes"} | ({"relations"} if "h5" in given else set()))


@pytest.mark.parametrize("kind", ["tsv", "h5"])
def test_files_of_one_split_must_agree_and_leave_no_image_out(tmp_path, kind):
    def written(name, dialogs):
        (tmp_path / name).mkdir()
        (tmp_path / name / "regions.tsv").write_text("\n".join(tsv_lines(dialogs)))
        return write_files(tmp_path / name, dialogs)["features"].with_suffix(f".{kind}")

    first = written("a", DIALOGS[:4])
    rival = written("b", [*DIALOGS[4:], {**DIALOGS[1], "image_id": 1000}])
    with pytest.raises(InputError, match="image 1000, and differ"):
        prepare_regions([first, rival], IMAGE_IDS, tmp_path / "one", copy=False)
    with pytest.raises(InputError, match="no features for 1 of"):
        prepare_regions([first, written("c", DIALOGS[5:])], IMAGE_IDS, tmp_path / "two", copy=False)


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_relations_may_be_stored_flat(tmp_path, copy, compression):
    path = write_files(tmp_path, DIALOGS)["features"]
    with h5py.File(path, "a") as file:
        square = file.pop("relations")[:]
        file.create_dataset("relations", data=square.reshape(7, 25, -1), compression=compression)
    files = prepare_regions(path, IMAGE_IDS, tmp_path / "written", copy=copy)
    assert_regions(files, {"objects", "boxes", "relations"})
    files["relations"].fingerprinted().verify()
    limited = files["relations"].read(np.array([2]), limit=3)
    np.testing.assert_allclose(limited, square[2:3, :3, :3], rtol=1e-3, atol=1e-6)

"""Real kills and full disks under `rank` and `prepare visdial`."""

import random
import shutil

from tests.commands import run
from tests.faults import kill_after, on_a_full_disk, start
from tests.visdial.uneven import build, make_dialogs, whole_batch, write_files


def test_rank_leaves_the_earlier_submission_or_a_whole_new_one(uneven, tmp_path):
    out, chance = tmp_path / "ranks.json", random.Random(0)
    flags = f"--split valid --batch-size 1 --precision fp32 --path {uneven}/a.pt --out {out}"
    command = ("mmdial rank", uneven / "data", flags)
    run(*command)
    whole = out.read_bytes()
    for _ in range(3):
        process = start(command, tmp_path)
        kill_after(
            process, lambda: "Ranking" in (tmp_path / "log").read_text(), chance.uniform(0, 0.05)
        )
        assert out.read_bytes() == whole
    assert "File too large" in on_a_full_disk(command, tmp_path, len(whole) // 2)
    assert out.read_bytes() == whole
    out.unlink()
    run(*command)
    assert out.read_bytes() == whole
    assert not list(tmp_path.glob(".*partial"))


def test_a_killed_prepare_keeps_the_other_splits_and_a_rerun_finishes(uneven, tmp_path):
    files, chance = write_files(tmp_path / "raw", make_dialogs(9, seed=1)), random.Random(0)
    inputs = " ".join(f"--{name} {files[name]}" for name in ("features", "captions"))
    for attempt in range(3):
        data = shutil.copytree(uneven / "data", tmp_path / f"data{attempt}")
        command = (
            "mmdial prepare visdial",
            files["dialogs"],
            data,
            "--split more --copy-features",
            inputs,
        )
        staging = data / f".{data.name}.partial"
        kill_after(start(command, tmp_path), staging.exists, chance.uniform(0, 0.02))
        assert len(whole_batch(build(data)[0], "valid")["id"]) == 23
        run(*command)
        assert len(whole_batch(build(data)[0], "more")["id"]) == 23

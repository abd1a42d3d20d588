"""Following docs/tutorial-video.md word for word, with flags added that make everything tiny."""

import os
import re
import shlex
from contextlib import contextmanager

from tests.commands import ROOT, run
from tests.vision.corpora import picture
from tests.vision.videos import write_subtitles, write_video

LINES = ["Who is there?", "Only me.", "Look at that!", "I see a red door.", "Open it, then."]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@contextmanager
def inside(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def follow(folder, tiny):
    (folder / "videos").mkdir()
    for video, subtitles in (("pilot.mp4", "pilot.srt"), ("finale.mkv", "finale.en.vtt")):
        write_video(folder / "videos" / video, 40)
        starts = [10 * scene + 0.5 * turn for scene in range(4) for turn in range(8)]
        cues = [(start, start + 0.4, LINES[i % 5]) for i, start in enumerate(starts)]
        write_subtitles(folder / "videos" / subtitles, cues)
    picture(0).save(folder / "photo.jpg")
    added = {
        "mmdial extract": [*tiny, "--detector-size 48"],
        "fairseq-train": [
            "--encoder-embed-dim 16 --encoder-ffn-embed-dim 16 --encoder-layers 1 --max-epoch 3 "
            "--lr 0.01 --precision fp32 --num-workers 0 --user-dir",
            ROOT / "mmdial_fairseq",
        ],
        "fairseq-generate": ["--precision fp32 --max-len-b 12 --user-dir", ROOT / "mmdial_fairseq"],
    }
    script = "".join(blocks("tutorial-video.md", "sh")).replace("\\\n", "")
    with inside(folder):
        for line in script.splitlines():
            extra = next((flags for start, flags in added.items() if line.startswith(start)), [])
            result = run(line, *extra, stdin="Who is there?\n/why\n")
            (folder / f"{shlex.split(line)[1]}.out").write_text(result.out)

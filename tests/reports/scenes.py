"""A raw corpus whose frames can be told apart by colour, for the pages of OpenViDial."""

import json

from PIL import Image

from tests.evaluation.outputs import EPISODES

HTML = """</td></script><script>alert(1)</script><img src=x onerror="alert(2)"> &amp; {{ 7*7 }}"""
HOSTILE_EPISODES = [*EPISODES, [HTML, f"{HTML}?", "Quite."]]
TURNS = [turn for episode in HOSTILE_EPISODES for turn in episode]
WITHOUT_IMAGE = 2

# The line of the text that each frame of a card belongs to, read from its colour.
FRAMES = """card => [...card.querySelectorAll("figure")].map(figure => {
    const image = figure.querySelector("img");
    if (!image) return null;
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(image, 0, 0);
    return Math.round(canvas.getImageData(0, 0, 1, 1).data[0] / 16);
})"""
# The elements that stick out of the screen, if any.
OUTSIDE = """() => [...document.querySelectorAll("body *")].filter(
    element => element.getBoundingClientRect().right > document.documentElement.clientWidth
).map(element => element.outerHTML.slice(0, 80))"""


def line_of(turn):
    """The text is stored backwards, so that no id follows from a turn's place."""
    return None if turn == WITHOUT_IMAGE else len(TURNS) - 1 - turn


def write_raw(raw, split="test"):
    (raw / f"{split}_images").mkdir(parents=True)
    lines = TURNS[::-1]
    (raw / f"{split}.origin.txt").write_text("\n".join(lines), encoding="utf-8")
    episodes = [json.dumps([lines.index(turn) for turn in turns]) for turns in HOSTILE_EPISODES]
    (raw / f"{split}.dialogue.jsonl").write_text("\n".join(episodes))
    for line in set(map(line_of, range(len(TURNS)))) - {None}:
        name = f"{line}.JPG" if line % 2 else f"{line}.png"
        Image.new("RGB", (32, 18), (16 * line,) * 3).save(raw / f"{split}_images" / name)
    return raw

"""Each call of the Python API, once it is warm: python -m benchmarks.calls MODEL TURNS.txt [PHOTO]

With no photo, the model is one for VisDial.
"""

import json
import sys
import time
from pathlib import Path

import mmdial_fairseq
from mmdial_fairseq.hub import Conversation, Question
from mmdial_fairseq.reading import read_lines


def of_replies(model, lines: list[str], photo: str) -> dict:
    contexts = [Conversation(lines[start : start + 4], photo) for start in range(64)]
    return {
        "model.reply": lambda: model.reply(lines[:4], photo),
        "model.reply_batch of 64": lambda: model.reply_batch(contexts),
        "model.score": lambda: model.score(lines[:4], lines[4], photo),
        "model.score_all of 100": lambda: model.score_all(lines[:4], lines[:100], photo),
    }


def of_answers(model, lines: list[str]) -> dict:
    known, options = (None, lines[0], [lines[1:3], lines[3:5]]), lines[:100]
    questions = [Question(line, options, *known) for line in lines[:16]]
    kind = "NV" if model.writes else "DualVD"
    written = {"model.answer": lambda: model.answer(lines[5], *known)} if model.writes else {}
    return written | {
        f"model.rank of 100, {kind}": lambda: model.rank(lines[5], options, *known),
        f"model.rank_batch of 16 x 100, {kind}": lambda: model.rank_batch(questions),
    }


if __name__ == "__main__":
    path, text, *photo = sys.argv[1:]
    given = mmdial_fairseq.load(path), read_lines(Path(text)), *photo
    calls = (of_replies if photo else of_answers)(*given)
    next(iter(calls.values()))()
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        print("|", json.dumps({"call": name, "seconds": time.perf_counter() - start}))

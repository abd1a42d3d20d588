"""Each call of the Python API, once it is warm: python -m benchmarks.calls MODEL TURNS.txt PHOTO"""

import json
import sys
import time
from pathlib import Path

import mmdial_fairseq
from mmdial_fairseq.hub import Conversation
from mmdial_fairseq.reading import read_lines

folder, text, photo = sys.argv[1:]
model, lines = mmdial_fairseq.load(folder), read_lines(Path(text))
contexts = [lines[start : start + 4] for start in range(64)]
calls = {
    "model.reply": lambda: model.reply(contexts[0], photo),
    "model.reply_batch of 64": lambda: model.reply_batch(
        [Conversation(c, photo) for c in contexts]
    ),
    "model.score": lambda: model.score(contexts[0], lines[4], photo),
    "model.score_all of 100": lambda: model.score_all(contexts[0], lines[:100], photo),
}
model.reply(contexts[1], photo)
for name, call in calls.items():
    start = time.perf_counter()
    call()
    print("|", json.dumps({"call": name, "seconds": time.perf_counter() - start}))

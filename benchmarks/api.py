"""The Python API, a reply at a time: python -m benchmarks.api CHECKPOINT TURNS.txt PRECISION"""

import sys
from pathlib import Path

import mmdial_fairseq
from mmdial_fairseq.reading import read_lines

checkpoint, text, precision = sys.argv[1:]
model = mmdial_fairseq.load(checkpoint, precision=precision, min_len=9, max_len_b=9)
lines = read_lines(Path(text))

print("creating new batches", flush=True)
for end in range(5, len(lines)):
    print(model.reply(lines[end - 5 : end]).text)
print(f"Translated {len(lines) - 5} sentences", flush=True)

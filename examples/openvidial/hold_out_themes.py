"""Chat logs to choose settings on: python hold_out_themes.py LOGS COUNT OUT

A theme is a set of photos that share conversations. OUT has LOGS' train and valid without COUNT of
train's themes, and those themes' conversations as held.jsonl, where every photo is new.
"""

import json
import random
import sys
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

logs, count, out = Path(sys.argv[1]).resolve(), int(sys.argv[2]), Path(sys.argv[3])
splits = {
    name: [json.loads(line) for line in (logs / f"{name}.jsonl").read_text().splitlines()]
    for name in ("train", "valid")
}
themes = DisjointSet()
for row in splits["train"] + splits["valid"]:
    shown = [turn for turn in row["turns"] if turn.get("image")]
    for turn in shown:
        turn["image"] = str(logs / turn["image"])
        themes.add(turn["image"])
        themes.merge(turn["image"], shown[0]["image"])
held = set().union(*random.Random(1).sample(sorted(themes.subsets(), key=min), count))
out.mkdir(parents=True, exist_ok=True)
for name, source in {"train": "train", "valid": "valid", "held": "train"}.items():
    rows = [
        row
        for row in splits[source]
        if any(turn.get("image") in held for turn in row["turns"]) == (name == "held")
    ]
    (out / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    print(f"{name}: {len(rows):,} conversations")

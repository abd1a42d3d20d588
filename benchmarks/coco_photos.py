"""Real photos as a chat log, as scene graphs and as dialogs, for the figures in docs/results.md.

    python -m benchmarks.coco_photos PHOTOS OUT

PHOTOS holds `captions.jsonl`, a line a COCO photo: `image_id`, `file`, `captions`, and `boxes`
with `bbox_xywh` and `category`. Relations and questions are generated from the boxes, by rule.
"""

import json
import random
import sys
from itertools import permutations
from pathlib import Path
from typing import Any

from PIL import Image

from mmdial_fairseq.reading import read_jsonl
from mmdial_fairseq.writing import write_text

HELD_OUT = 40
LARGEST = 8  # objects kept for each photo


def predicate(a: dict[str, Any], b: dict[str, Any]) -> str | None:
    """How a lies from b. Boxes that overlap in part have no label."""
    gaps = {
        "to the left of": b["x"] - a["x"] - a["w"],
        "to the right of": a["x"] - b["x"] - b["w"],
        "above": b["y"] - a["y"] - a["h"],
        "below": a["y"] - b["y"] - b["h"],
    }
    widest = max(gaps, key=gaps.__getitem__)
    if gaps[widest] >= 0:
        return widest
    return "inside" if _within(a, b) else "around" if _within(b, a) else None


def _within(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return all(b[at] <= a[at] and a[at] + a[by] <= b[at] + b[by] for at, by in ("xw", "yh"))


def scene_graph(photo: dict[str, Any], folder: Path) -> dict[str, Any]:
    boxes = sorted(photo["boxes"], key=lambda box: -box["bbox_xywh"][2] * box["bbox_xywh"][3])
    objects: dict[str, Any] = {
        str(i): {
            "name": box["category"],
            **dict(zip("xywh", box["bbox_xywh"], strict=True)),
            "relations": [],
        }
        for i, box in enumerate(boxes[:LARGEST])
    }
    for a, b in permutations(objects, 2):
        if name := predicate(objects[a], objects[b]):
            objects[a]["relations"].append({"name": name, "object": b})
    width, height = Image.open(folder / photo["file"]).size
    return {"width": width, "height": height, "objects": objects}


def dialogs(photos: list[dict[str, Any]], graphs: dict[int, Any]) -> dict[str, Any]:
    """Up to ten rounds of "where is the dog from the chair", about objects named only once."""
    answers = ["to the left of", "to the right of", "above", "below", "inside", "around"]
    questions: list[str] = []
    made = []
    for photo in photos:
        objects = graphs[photo["image_id"]]["objects"]
        names = [thing["name"] for thing in objects.values()]
        facts = [
            (thing["name"], relation["name"], objects[relation["object"]]["name"])
            for thing in objects.values()
            for relation in thing["relations"]
        ]
        facts = [fact for fact in facts if names.count(fact[0]) == names.count(fact[2]) == 1]
        rounds = []
        for a, name, b in random.Random(0).sample(facts, min(10, len(facts))):
            truth = answers.index(name)
            options = {"answer_options": list(range(len(answers))), "gt_index": truth}
            rounds.append({"question": len(questions), "answer": truth, **options})
            questions.append(f"where is the {a} from the {b}")
        if rounds:
            caption = photo["captions"][0]
            made.append({"image_id": photo["image_id"], "caption": caption, "dialog": rounds})
    return {"data": {"questions": questions, "answers": answers, "dialogs": made}}


def main(folder: Path, out: Path) -> None:
    photos = [photo for _, photo in read_jsonl(folder / "captions.jsonl")]
    conversations = [
        {"image": str(folder.resolve() / p["file"]), "turns": [{"text": c} for c in p["captions"]]}
        for p in photos
    ]
    write_text(out / "log.jsonl", "".join(json.dumps(line) + "\n" for line in conversations))
    random.Random(0).shuffle(photos)
    for split, part in (("train", photos[HELD_OUT:]), ("val", photos[:HELD_OUT])):
        graphs = {photo["image_id"]: scene_graph(photo, folder) for photo in part}
        write_text(out / "graphs" / f"{split}_sceneGraphs.json", json.dumps(graphs))
        write_text(out / f"{split}_dialogs.json", json.dumps(dialogs(part, graphs)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

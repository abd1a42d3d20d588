"""What a user would try instead: a vision-language model, shown the photo and the chat.

    python prompted.py MODEL RAW LISTS.jsonl > PROMPTED.jsonl

It answers the contexts of an N-best file, and writes one of its own.
"""

import json
import sys
from pathlib import Path

from transformers import pipeline

PROMPT = """Two people chat to find out which photos they both have. One of them sees this photo.
{chat}
Write the next short message of the chat, and nothing else."""

name, raw, lists = sys.argv[1:]
model = pipeline("image-text-to-text", name, dtype="float32")
model.processor.image_processor.do_image_splitting = False  # into 17 tiles, for small photos too
for row in map(json.loads, Path(lists).read_text().splitlines()):
    photo = Path(raw, f"{row['split']}_images", f"{row['turn']}.jpg")
    content = [{"type": "image", "url": str(photo)}] * photo.exists()
    content.append({"type": "text", "text": PROMPT.format(chat="\n".join(row["context"]))})
    (reply,) = model(
        [{"role": "user", "content": content}], max_new_tokens=30, return_full_text=False
    )
    text = " ".join(reply["generated_text"].split())
    said = {"text": text, "score": 0, "forward": 0, "backward": None, "visual": None}
    print(json.dumps(row | {"hypotheses": [said], "weights": [1, 0, 0]}))

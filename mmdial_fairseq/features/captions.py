"""Captions for regions, standing where the paper has DenseCap's."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.detectors import Detections
from mmdial_fairseq.runtime.hub import from_hub, model_from_hub

MAX_TOKENS = 20  # DualVD reads no more of a sentence
PROMPT = "Describe this image in one short sentence."
OPENING = " A photo of"  # put in the model's mouth, so that a phrase follows


def label_captions(found: Detections, count: int) -> list[str]:
    """Phrases such as "a small dog on the left", for the most certain regions."""
    phrases = map(_phrase, found.labels, found.boxes.tolist(), strict=True)
    return list(dict.fromkeys(phrases))[:count]


def _phrase(label: str, box: Sequence[float]) -> str:
    x1, y1, x2, y2 = box
    area = (x2 - x1) * (y2 - y1)
    noun = f"small {label}" if area < 0.02 else f"large {label}" if area > 0.25 else label
    centre = (x1 + x2) / 2
    place = (
        "on the left" if centre < 1 / 3 else "on the right" if centre > 2 / 3 else "in the middle"
    )
    return f"{'an' if noun.startswith(tuple('aeiou')) else 'a'} {noun} {place}"


class Captioner:
    """An image-to-text model, shown one region at a time. A chat model is asked for a phrase."""

    def __init__(self, name: str, compute: Compute) -> None:
        expected = "an image-to-text model, such as HuggingFaceTB/SmolVLM-256M-Instruct"
        self._model = compute.ready(model_from_hub("AutoModelForImageTextToText", name, expected))
        self._tokenizer = from_hub("AutoTokenizer", name, expected)
        self._chats = bool(self._tokenizer.chat_template)
        kind = "AutoProcessor" if self._chats else "AutoImageProcessor"
        self._processor, self._compute = from_hub(kind, name, expected), compute

    def __call__(self, image: Image.Image, found: Detections, count: int) -> list[str]:
        crops = [_crop(image, box) for box in found.boxes[:count].tolist()]
        if not crops:
            return []
        inputs = self._inputs(crops).to(self._compute.device)
        tokens = self._model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
        prompt = inputs["input_ids"].size(1) if self._chats else 0
        texts = self._tokenizer.batch_decode(tokens[:, prompt:], skip_special_tokens=True)
        if self._chats:
            texts = [
                text.partition(". ")[0].rstrip(".") for text in texts
            ]  # the next sentence is cut off
        return [text for text in dict.fromkeys(map(str.strip, texts)) if text]

    def _inputs(self, crops: list[Image.Image]) -> Any:
        options = {"input_data_format": "channels_last", "return_tensors": "pt"}
        if not self._chats:
            return self._processor(crops, **options)
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
        text = self._processor.apply_chat_template(chat, add_generation_prompt=True) + OPENING
        if getattr(self._processor.image_processor, "do_image_splitting", False):
            self._processor.image_processor.do_image_splitting = False  # into 17 tiles a region
        return self._processor(
            images=[[crop] for crop in crops], text=[text] * len(crops), **options
        )


def _crop(image: Image.Image, box: Sequence[float]) -> Image.Image:
    x1, y1, x2, y2 = (int(edge * side) for edge, side in zip(box, image.size * 2, strict=True))
    return image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))

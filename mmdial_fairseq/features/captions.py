"""Captions for regions, standing where the paper has DenseCap's."""

from collections.abc import Sequence

from PIL import Image

from mmdial_fairseq.features.detectors import Detections
from mmdial_fairseq.features.pretrained import Compute, from_hub, model_from_hub

MAX_TOKENS = 20  # DualVD reads no more of a sentence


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
    """An image-to-text model that needs no prompt, shown one region at a time."""

    def __init__(self, name: str, compute: Compute) -> None:
        expected = "an image-to-text model, such as Salesforce/blip-image-captioning-base"
        self._model = compute.ready(model_from_hub("AutoModelForImageTextToText", name, expected))
        self._processor = from_hub("AutoImageProcessor", name, expected)
        self._tokenizer = from_hub("AutoTokenizer", name, expected)
        self._compute = compute

    def __call__(self, image: Image.Image, found: Detections, count: int) -> list[str]:
        crops = [_crop(image, box) for box in found.boxes[:count].tolist()]
        if not crops:
            return []
        inputs = self._processor(crops, input_data_format="channels_last", return_tensors="pt")
        tokens = self._model.generate(
            pixel_values=self._compute.place(inputs["pixel_values"]),
            max_new_tokens=MAX_TOKENS,
            do_sample=False,
        )
        texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [text for text in dict.fromkeys(map(str.strip, texts)) if text]


def _crop(image: Image.Image, box: Sequence[float]) -> Image.Image:
    x1, y1, x2, y2 = (int(edge * side) for edge, side in zip(box, image.size * 2, strict=True))
    return image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))

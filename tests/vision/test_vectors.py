import json

import numpy as np
import pytest
import torch
import transformers

from mmdial_fairseq.errors import InputError

DIALOGS = {
    "version": "1.0",
    "data": {
        "questions": ["is it Red"],
        "answers": ["dogs", "\u200b"],
        "dialogs": [{"image_id": 1, "caption": "a cat", "dialog": [{"question": 0, "answer": 0}]}],
    },
}


@torch.no_grad()
def test_each_word_has_the_mean_of_its_pieces_when_encoded_alone(mmdial, models, tmp_path):
    dialogs, captions, out = (
        tmp_path / f"{name}.json" for name in ("dialogs", "captions", "table")
    )
    dialogs.write_text(json.dumps(DIALOGS))
    captions.write_text(json.dumps({"results": [{"img_name": "1.jpg", "captions": ["blue"]}]}))
    mmdial("vectors", dialogs, captions, "--out", out, "--model", models / "text_encoder")
    table = json.loads(out.read_text())
    assert not any(table.pop("\u200b"))  # the encoder's tokenizer drops it
    assert set(table) == {"is", "it", "red", "?", "dogs", "a", "cat", "blue"}
    encoder = transformers.pipeline(
        "feature-extraction", str(models / "text_encoder"), device="cpu"
    )
    for word, vector in table.items():
        np.testing.assert_allclose(vector, np.mean(encoder(word)[0][1:-1], 0), atol=2e-4)
    with pytest.raises(InputError, match="--overwrite"):
        mmdial("vectors", dialogs, "--out", out)


def test_a_file_without_text_is_refused(mmdial, tmp_path):
    (tmp_path / "dense.json").write_text('[{"image_id": 1, "gt_relevance": [0]}]')
    with pytest.raises(InputError, match=r"dense.json: no text"):
        mmdial("vectors", tmp_path / "dense.json", "--out", tmp_path / "table.json")

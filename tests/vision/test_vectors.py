import json

import numpy as np
import pytest
import torch
import transformers

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.corpus import vectors_file
from mmdial_fairseq.errors import InputError

DIALOGS = {
    "version": "1.0",
    "data": {
        "questions": ["is it Red"],
        "answers": ["dogs \u200b", "red"],
        "dialogs": [
            {
                "image_id": 1,
                "caption": "a cat",
                "dialog": [{"question": 0, "answer": 0, "answer_options": [0, 1], "gt_index": 0}],
            }
        ],
    },
}


@torch.no_grad()
def test_each_word_has_the_mean_of_its_pieces_when_encoded_alone(mmdial, models, tmp_path):
    dialogs, captions, out = (
        tmp_path / f"{name}.json" for name in ("dialogs", "captions", "table")
    )
    dialogs.write_text(json.dumps(DIALOGS))
    captions.write_text(json.dumps({"data": [{"image_id": 1, "captions": ["blue"]}]}))
    mmdial(
        "vectors", dialogs, "--captions", captions, "--out", out, "--model", models / "text_encoder"
    )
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


def test_an_encoder_that_cannot_spell_the_words_is_refused(mmdial, models, tmp_path):
    dialogs, out = tmp_path / "dialogs.json", tmp_path / "table.json"
    dialogs.write_text(json.dumps(DIALOGS).replace("a cat", "рыжая кошка спит"))
    with pytest.raises(InputError, match=r"cannot spell 3 of the 9 words.*--model"):
        mmdial("vectors", dialogs, "--out", out, "--model", models / "text_encoder")
    assert not out.exists()


def test_a_prepared_directory_gets_a_table_that_prepare_reads(mmdial, models, tmp_path):
    dialogs, data, table = tmp_path / "dialogs.json", tmp_path / "data", tmp_path / "table.json"
    dialogs.write_text(json.dumps(DIALOGS))
    prepare = ["prepare visdial", dialogs, data, "--split train --min-count 1"]
    mmdial(*prepare)
    mmdial("vectors", data, "--out", table, "--model", models / "text_encoder")
    mmdial(*prepare, "--elmo", table)
    row = Manifest.load(data).vocabulary.symbols.index("cat")
    stored = np.load(data / vectors_file("elmo"))[row]
    np.testing.assert_allclose(stored, json.loads(table.read_text())["cat"], atol=1e-3)

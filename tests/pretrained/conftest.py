import pytest
import transformers

from tests.openvidial import conftest as openvidial
from tests.visdial import conftest as visdial

small, uneven = openvidial.small, visdial.uneven

SHAPES = {
    "bart": (
        "facebook/bart-base",
        transformers.AutoModelForSeq2SeqLM,
        {"d_model": 24, "encoder_layers": 1, "decoder_layers": 1},
    ),
    "t5": (
        "google/flan-t5-small",
        transformers.AutoModelForSeq2SeqLM,
        {"d_model": 16, "d_ff": 16, "num_layers": 1, "num_decoder_layers": 1},
    ),
    "llama": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        transformers.AutoModelForCausalLM,
        {"hidden_size": 18, "head_dim": 2, "intermediate_size": 16, "num_hidden_layers": 1},
    ),
    "bert": (
        "sentence-transformers/all-MiniLM-L6-v2",
        transformers.AutoModel,
        {"hidden_size": 24, "intermediate_size": 16, "num_hidden_layers": 1},
    ),
}


@pytest.fixture(scope="session")
def tiny(once):
    """A folder for each family, with a real model's tokenizer and a few random weights."""

    def build(folder):
        for family, (name, kind, shape) in SHAPES.items():
            transformers.set_seed(0)
            config = transformers.AutoConfig.from_pretrained(name, **shape)
            kind.from_config(config).float().save_pretrained(folder / family)
            transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder / family)

    return once("tiny-pretrained", build)

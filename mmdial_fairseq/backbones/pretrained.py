"""`--pretrained`: opening a Hugging Face model, and what a checkpoint must keep of it."""

import json
from typing import Any

import torch

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.runtime.hub import from_hub, model_from_hub
from mmdial_fairseq.text.vocabulary import Vocabulary

# By `model_type`: the class of `transformers` that loads it.
GENERATORS = {
    "bart": "AutoModelForSeq2SeqLM",
    "t5": "AutoModelForSeq2SeqLM",
    "llama": "AutoModelForCausalLM",
}
ENCODERS = dict.fromkeys(("bert", "roberta", "xlm-roberta", "bart"), "AutoModel")
_EXPECTED = "a Hugging Face text model, such as facebook/bart-base"


def open_pretrained(
    name: str, families: dict[str, str], metadata: Metadata
) -> tuple[Any, Metadata]:
    """The model, and `metadata` with its vocabulary and, as the extra "pretrained", its config."""
    config = from_hub("AutoConfig", name, _EXPECTED)
    require_family(name, config.model_type, families)
    model = model_from_hub(families[config.model_type], name, _EXPECTED)
    output, words = model.get_output_embeddings(), model.get_input_embeddings()
    kept = {
        "name": name,
        "config": json.loads(config.to_json_string(use_diff=False)),
        "tied": output is None or torch.equal(output.weight, words.weight),
    }
    return model, metadata.with_pretrained(_vocabulary(name, config), kept)


def require_family(name: str, family: str, families: dict[str, str]) -> None:
    if family not in families:
        raise InputError(
            f"--pretrained {name} is a {family} model. This architecture can start from these "
            f"families: {', '.join(families)}."
        )


def _vocabulary(name: str, config: Any) -> Vocabulary:
    tokenizer = from_hub("AutoTokenizer", name, _EXPECTED)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # made up, where the files are missing
        raise InputError(f"--pretrained {name} has no tokenizer. Save one beside the model.")

    def first(*ids: int | None) -> int:
        return next(id for id in ids if id is not None)

    eos = first(tokenizer.sep_token_id, tokenizer.eos_token_id)
    bos = first(tokenizer.cls_token_id, tokenizer.bos_token_id, eos)
    start = config.decoder_start_token_id if config.model_type == "t5" else bos
    # Padding is masked, so any id will do that means nothing else. It cannot be 0, which is the
    # target of a generator's one-column output, and which fairseq's loss would then ignore.
    marks = [id for id, token in tokenizer.added_tokens_decoder.items() if token.special]
    taken = None, 0, bos, eos, start, tokenizer.unk_token_id
    if not (free := [id for id in (tokenizer.pad_token_id, *reversed(marks)) if id not in taken]):
        raise InputError(f"--pretrained {name} has no special token to spare for padding.")
    ids = bos, free[0], eos, first(tokenizer.unk_token_id, bos), start
    pieces = tokenizer.convert_ids_to_tokens(range(min(len(tokenizer), config.vocab_size)))
    pieces += [f"<unused {id}>" for id in range(len(pieces), config.vocab_size)]
    model = json.dumps({"ids": ids, "tokenizer": tokenizer.backend_tokenizer.to_str()})
    symbols = tuple(piece.replace("\n", "<newline>") for piece in pieces)
    return Vocabulary(symbols, "pretrained", model.encode())

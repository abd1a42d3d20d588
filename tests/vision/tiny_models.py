"""Randomly initialised models in the hubs' folder formats, small enough to load in an instant."""

import json
from string import ascii_lowercase

import timm
import torch
import transformers
from safetensors.torch import save_file

WIDTH = 64
WORDS = ["a", "red", "blue", "dog", "cat", "is", "it", "##s", "?"]


def backbone(folder):
    arguments = {"channels": [8, 16, 32, WIDTH]}
    model = timm.create_model("resnet10t", zero_init_last=False, **arguments)
    config = {"architecture": "resnet10t", "model_args": arguments, "num_classes": 1000}
    config["pretrained_cfg"] = {**model.pretrained_cfg, "input_size": [3, 64, 64]}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")


def detector(folder):
    config = transformers.YolosConfig(
        image_size=[64, 64],
        num_detection_tokens=6,
        id2label=dict(enumerate(["dog", "cat", "apple"])),
        initializer_range=0.2,
        **_transformer(),
    )
    transformers.YolosForObjectDetection(config).save_pretrained(folder)
    size = {"shortest_edge": 48, "longest_edge": 96}
    transformers.YolosImageProcessor(size=size).save_pretrained(folder)


def text_encoder(folder):
    letters = [prefix + letter for prefix in ("", "##") for letter in ascii_lowercase]
    words = list(dict.fromkeys([*WORDS, *letters]))
    transformers.BertModel(_bert(words)).save_pretrained(folder)
    _tokenizer(words).save_pretrained(folder)


def captioner(folder):
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(image_size=32, **_transformer()), _bert(initializer_range=1.0)
    )
    model = transformers.VisionEncoderDecoderModel(config)
    model.generation_config.update(decoder_start_token_id=2, pad_token_id=0)
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    _tokenizer().save_pretrained(folder)


def save_all(root):
    for build in (backbone, detector, text_encoder, captioner):
        torch.manual_seed(0)
        build(root / build.__name__)


def _transformer():
    return {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 32,
    }


def _bert(words=WORDS, **more):
    return transformers.BertConfig(vocab_size=5 + len(words), **_transformer(), **more)


def _tokenizer(words=WORDS):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    return transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})

"""The "padded" baseline, as a `--user-dir`: our inputs through fairseq's own layers and search.

It runs as the authors' code does, in float32 on random, padded batches.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import register_model_architecture
from fairseq.models.transformer import base_architecture
from fairseq.tasks import FairseqTask, register_task
from omegaconf import MISSING

from mmdial_fairseq.data.openvidial.directory import by_position, load_turns, open_directory
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.modules.transformer.encoder import Encoder
from mmdial_fairseq.modules.transformer.fusion import CoarseFusion, FineFusion, Images
from mmdial_fairseq.modules.transformer.layers import StackSize
from mmdial_fairseq.text.tokenizers import Tokenizer

PAD, EOS = Tokenizer.pad, Tokenizer.eos


@dataclass
class PaddedConfig(FairseqDataclass):
    data: str = MISSING
    visual: str = "features"


class RandomBatches(ReplyDataset):
    def ordered_indices(self):
        return np.random.default_rng(0).permutation(len(self))


class PaddedEncoder(torch.nn.Module):
    """Assembles the input as we do, and gives it to the stock encoder as embeddings."""

    def __init__(self, stock, fusion):
        super().__init__()
        self.stock = stock
        size = StackSize(stock.embed_tokens.embedding_dim, 0, 0, 1, 1024)
        self.inputs = Encoder(size, stock.embed_tokens, fusion, pad=PAD, eos=EOS)
        stock.embed_scale = 1.0

    def forward(self, src_tokens, images, image_index, **_):
        segments = self.inputs.fusion(self.inputs.embed(src_tokens), Images(images, image_index))
        vectors, mask = (torch.cat(part, 1) for part in zip(*segments, strict=True))
        return self.stock(torch.where(mask, EOS, PAD), token_embeddings=vectors)

    def forward_torchscript(self, net_input):
        return self(**net_input)

    def __getattr__(self, name):
        if name in ("reorder_encoder_out", "max_positions"):
            return getattr(self.stock, name)
        return super().__getattr__(name)


@register_task("padded", dataclass=PaddedConfig)
class PaddedTask(FairseqTask):
    def __init__(self, cfg):
        super().__init__(cfg)
        self.manifest = open_directory(Path(cfg.data))

    @property
    def target_dictionary(self):
        return self.manifest.tokenizer.dictionary

    source_dictionary = target_dictionary

    def _file(self, split):
        return {self.cfg.visual: self.manifest.split(split).features["default"][self.cfg.visual]}

    def load_dataset(self, split, **_):
        turns = load_turns(self.manifest, split)
        images = TurnImages(by_position(self.manifest, split, self._file(split), turns), 20)
        positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
        self.datasets[split] = RandomBatches(turns, positions, Window(5, 1024), images)

    def filter_indices_by_size(self, indices, *_):
        return indices

    def build_model(self, cfg, from_checkpoint=False):
        model = super().build_model(cfg, from_checkpoint)
        fusion = CoarseFusion if self.cfg.visual == "features" else FineFusion
        widths = {name: file.width for name, file in self._file("test").items()}
        model.encoder = PaddedEncoder(model.encoder, fusion(widths, cfg.encoder_embed_dim))
        model.forward = lambda prev_output_tokens, **source: model.decoder(
            prev_output_tokens, encoder_out=model.encoder(**source)
        )
        return model


@register_model_architecture("transformer", "padded")
def padded(args):
    base_architecture(args)

"""A model whose layers run in `transformers`, with our linear layers put in."""

from typing import Any

import torch
from torch import Tensor, nn

from mmdial_fairseq.backbones.base import Backbone
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.modules.transformer.fusion import Fusion
from mmdial_fairseq.modules.transformer.pretrained import PretrainedInput
from mmdial_fairseq.runtime.linear import Linear


class WrappedBackbone[State](Backbone[State]):
    input_kind: type[PretrainedInput]
    encoder: PretrainedInput

    def __init__(self, flags: Any, metadata: Metadata, fusion: type[Fusion]) -> None:
        import transformers

        dropouts = {"dropout_rate": flags.dropout}
        config = transformers.AutoConfig.for_model(**metadata.pretrained["config"] | dropouts)
        self.settings = metadata.pretrained["config"]
        self.body = transformers.AutoModel.from_config(config, dtype=torch.float32)
        for part in self.body.modules():
            if type(part) is nn.Linear:
                part.__class__ = Linear  # or --precision would leave it as it is
        words, tokenizer = self.body.get_input_embeddings(), metadata.tokenizer
        self.size, self.pad, self.start = words.num_embeddings, tokenizer.pad, tokenizer.start
        self.output = Linear(words.embedding_dim, self.size, bias=False)
        if metadata.pretrained["tied"]:
            self.output.weight = words.weight
        fused = fusion({name: metadata.width(name) for name in fusion.needs}, words.embedding_dim)
        ids = {"pad": tokenizer.pad, "eos": tokenizer.eos}
        self.encoder = self.input_kind(words, fused, tokenizer.bos, **ids)
        self.decoder = nn.ModuleDict({"body": self.body, "output": self.output})

    def load(self, model: Any) -> None:
        weights = model.base_model.state_dict()
        self.body.load_state_dict({name: weights[name] for name in self.body.state_dict()})
        self.output.load_state_dict(model.get_output_embeddings().state_dict())
        self.encoder.measure_words()

    def logits(self, states: Tensor) -> Tensor:
        return self.output(states)

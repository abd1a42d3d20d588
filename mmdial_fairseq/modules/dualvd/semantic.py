"""The semantic module, and the two halves of it that Table 3 tries alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.modules.dualvd.attention import Gate, masked_softmax
from mmdial_fairseq.modules.dualvd.view import Evidence, Query, Sizes, View
from mmdial_fairseq.runtime.linear import Linear


class CaptionAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project_guide = Linear(width, width // 2)  # W_z1
        self.project_caption = Linear(width, width // 2, bias=False)  # W_z2; softmax cancels b_z2

    def forward(self, guide: Tensor, captions: Tensor, mask: Tensor) -> Tensor:
        """(B, R, H), (B, K, H), (B, K) -> (B, R, K)."""
        keys = self.project_caption(captions)
        # The paper does not scale. Then, and even under the usual square root, a question can
        # settle wholly on the global caption, and its dense captions are never learned.
        scores = self.project_guide(guide) @ keys.mT / keys.shape[-1]
        return masked_softmax(scores, mask.unsqueeze(1))  # Eq. 11


class SemanticModule(View):
    """The global caption fused with the dense captions."""

    needs = frozenset({"captions"})

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.global_lstm = sizes.sentence_encoder()
        self.local_lstm = sizes.sentence_encoder()
        self.caption_attention = CaptionAttention(sizes.hidden)
        self.gate = Gate(sizes.hidden)  # W_c
        self.project = Linear(2 * sizes.hidden, sizes.hidden)  # W_7

    def forward(self, query: Query) -> Evidence:
        caption = self.global_lstm.encode(query.inputs["caption"], query.embed)
        captions = self.local_lstm.encode(query.inputs["captions"], query.embed)
        mask = F.pad(query.inputs["captions"]["lengths"] > 0, (1, 0), value=True)
        delta = self.caption_attention(query.guide, torch.cat([caption, captions], dim=1), mask)
        attended_global = delta[..., :1] * caption  # Eq. 12
        attended_local = delta[..., 1:] @ captions  # Eq. 13
        gated, _ = self.gate(attended_global, attended_local)  # Eq. 14
        text = self.project(gated)  # Eq. 15
        return Evidence(text, {"caption": delta[..., 0], "captions": delta[..., 1:]})


class GlobalCaption(View):
    """GlCap: the dataset's caption stands for the image."""

    guided = False

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.global_lstm = sizes.sentence_encoder()

    def forward(self, query: Query) -> Evidence:
        caption = self.global_lstm.encode(query.inputs["caption"], query.embed)
        return Evidence(caption.expand_as(query.question))


class LocalCaptions(View):
    """LoCap: the dense captions, averaged under the question's attention."""

    needs = frozenset({"captions"})

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.local_lstm = sizes.sentence_encoder()
        self.caption_attention = CaptionAttention(sizes.hidden)

    def forward(self, query: Query) -> Evidence:
        captions = self.local_lstm.encode(query.inputs["captions"], query.embed)
        delta = self.caption_attention(
            query.guide, captions, query.inputs["captions"]["lengths"] > 0
        )
        return Evidence(delta @ captions, {"captions": delta})

"""Late fusion makes one vector of a question, its history and the image, which scores options."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.dualvd.attention import Gate
from mmdial_fairseq.modules.dualvd.inputs import DialogInputs, Options
from mmdial_fairseq.modules.dualvd.sentences import WordEmbedding
from mmdial_fairseq.modules.dualvd.view import Evidence, Query, Sizes, View
from mmdial_fairseq.runtime.linear import Linear
from mmdial_fairseq.runtime.precision import at_least_float32


class HistoryAwareQuestion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = Gate(width)  # W_q
        self.project = Linear(2 * width, width)  # W_1

    def forward(self, history: Tensor, question: Tensor) -> Tensor:
        gated, _ = self.gate(history, question)  # Eq. 1
        return self.project(gated)  # Eq. 2


class PlainQuestion(nn.Module):
    def forward(self, history: Tensor, question: Tensor) -> Tensor:
        return question


class SelectiveFusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = Gate(width)  # W_s

    def forward(self, visual: Evidence, semantic: Evidence) -> Evidence:
        knowledge, gate = self.gate(visual.vector, semantic.vector)  # Eq. 16, 17
        return Evidence(knowledge, {**visual.attention, **semantic.attention, "gate": gate})


class LateFusionEncoder(nn.Module):
    """`views` is a visual and a semantic view, in that order, or one view alone."""

    def __init__(self, sizes: Sizes, views: Sequence[View]) -> None:
        super().__init__()
        guided = any(view.guided for view in views)
        self.question_lstm = sizes.sentence_encoder()
        self.history_lstm = sizes.sentence_encoder()
        self.guide = HistoryAwareQuestion(sizes.hidden) if guided else PlainQuestion()
        self.views = nn.ModuleList(views)
        self.select = SelectiveFusion(sizes.hidden) if len(views) == 2 else nn.Identity()
        self.dropout = Dropout(sizes.dropout)
        self.fuse = Linear((len(views) + 2) * sizes.hidden, sizes.hidden)

    @torch.no_grad()
    def pass_question(self) -> None:
        """Start with the question's own vector as the output, which pretraining made useful."""
        self.fuse.weight.mul_(0.1)
        nn.init.eye_(self.fuse.weight.split(self.fuse.out_features, 1)[-2])

    def forward(
        self, inputs: DialogInputs, embed: WordEmbedding
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Each question's vector, (Q, H), and its attention weights and gate, each (Q, ...)."""
        question = self.question_lstm.encode(inputs["questions"], embed)
        # A round's history begins with the round before's, so one pass a dialog serves them all.
        history = self.history_lstm.encode_prefixes(
            inputs["history"], inputs["history_lengths"], embed
        ).view(question.shape)
        query = Query(question, self.guide(history, question), inputs, embed)
        knowledge = self.select(*(view(query) for view in self.views))
        joint = self.fuse(
            self.dropout(torch.cat([knowledge.vector, question, history], dim=-1))
        ).tanh()

        def asked(values: Tensor) -> Tensor:
            return values.flatten(0, 1)[inputs["asked"]]

        return asked(joint), {name: asked(weights) for name, weights in knowledge.attention.items()}


def score_options(questions: Tensor, answers: Tensor, options: Options) -> Tensor:
    """Each option's dot product with its question: (Q, H), (A, H) -> (Q, O); -inf for padding."""
    places = options["answers"]
    chosen = at_least_float32(answers).index_select(0, places.flatten()).unflatten(0, places.shape)
    # Not a matrix product: that would be autocast, and may round equal options differently.
    scores = (chosen * at_least_float32(questions).unsqueeze(1)).sum(dim=-1)
    return scores.masked_fill(~options["mask"], -math.inf)

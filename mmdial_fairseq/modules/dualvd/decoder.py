"""The discriminative decoder's scores."""

import math

from torch import Tensor

from mmdial_fairseq.modules.dualvd.inputs import Options
from mmdial_fairseq.modules.precision import at_least_float32


def score_options(questions: Tensor, answers: Tensor, options: Options) -> Tensor:
    """Each option's dot product with its question: (Q, H), (A, H) -> (Q, O); -inf for padding."""
    places = options["answers"]
    chosen = at_least_float32(answers).index_select(0, places.flatten()).unflatten(0, places.shape)
    # Not a matrix product: that would be autocast, and may round equal options differently.
    scores = (chosen * at_least_float32(questions).unsqueeze(1)).sum(dim=-1)
    return scores.masked_fill(~options["mask"], -math.inf)

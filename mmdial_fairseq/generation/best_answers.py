"""What fairseq-generate prints for VisDial: each question with its best answers."""

from typing import Any

import torch
from fairseq.data import Dictionary, data_utils
from torch import Tensor

from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.generation.ranking import Ranker
from mmdial_fairseq.text import printable


class BestAnswers:
    """fairseq prints tokens, so the text is spelled in a dictionary that grows as needed."""

    def __init__(self, ranker: Ranker, dialogs: Dialogs, spelling: Dictionary, nbest: int) -> None:
        self.ranker, self.dialogs, self.spelling, self.nbest = ranker, dialogs, spelling, nbest
        self.eos = spelling.eos()

    def generate(self, models: Any, sample: Any, **_: Any) -> list[list[dict[str, Any]]]:
        """The hypotheses. Also puts the questions and true answers where fairseq looks for them."""
        rankings = self.ranker.rank(sample)
        rounds = [ranking.round for ranking in rankings]
        answers = self.dialogs.answers[rounds]
        sample["net_input"]["src_tokens"] = self._padded(self.dialogs.questions[rounds])
        sample["target"] = None if UNKNOWN in answers else self._padded(answers)
        return [
            [
                self._hypothesis(
                    self.dialogs.options[ranking.round][place], ranking.log_probabilities[place]
                )
                for place in ranking.ranks.argsort()[: self.nbest]
            ]
            for ranking in rankings
        ]

    def _hypothesis(self, sentence: int, score: float) -> dict[str, Any]:
        return {
            "tokens": self._spelled(sentence),
            "score": float(score),
            "positional_scores": torch.tensor([score]),
            "alignment": None,
        }

    def _padded(self, sentences: Any) -> Tensor:
        return data_utils.collate_tokens(
            [self._spelled(each) for each in sentences], self.spelling.pad()
        )

    def _spelled(self, sentence: int) -> Tensor:
        return self.spelling.encode_line(printable(self.dialogs.text(sentence)))

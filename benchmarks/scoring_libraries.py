"""The peer of `mmdial score`: sacremoses, sacrebleu and rouge-score, called directly.

It scores an N-best file's replies and the repeated last turns, with no Dist and no intervals.
"""

import json
import sys
from pathlib import Path

from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU
from sacremoses import MosesTokenizer


def main(path: Path) -> None:
    records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    moses = MosesTokenizer("en")
    rouge = RougeScorer(["rouge1", "rouge2", "rouge4"], use_stemmer=True)
    references = [record["reference"] for record in records]
    reference_tokens = [moses.tokenize(text, return_str=True) for text in references]
    for replies in (
        [record["hypotheses"][0]["text"] for record in records],
        [record["context"][-1] for record in records],
    ):
        tokens = [moses.tokenize(text, return_str=True) for text in replies]
        for order in (1, 2, 4):
            bleu = BLEU(tokenize="none", smooth_method="none", max_ngram_order=order, force=True)
            print(bleu.corpus_score(tokens, [reference_tokens]))
        scores = list(map(rouge.score, references, replies, strict=True))
        for kind in rouge.rouge_types:
            print(kind, sum(score[kind].fmeasure for score in scores) / len(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Give held-out dialogs options: python near_options.py HELD.json TRAIN.json OUT.json

A few hundred dialogs hold too few like questions, so options built from them alone are easy, and
weights tuned on those favour answers that echo the question. So some options here are the answers
to train's nearest questions. Their share is that in VisDial's test file, where 16% of the long
options are answers from our training dialogs.
"""

import json
import random
import re
import sys
from pathlib import Path

from option_terms.popular import POPULAR
from sklearn.feature_extraction.text import TfidfVectorizer

from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.prepare.visdial.options import with_built_options

BUILT, OPTIONS = 82, 100


def terms(question: str) -> list[str]:
    """Its words, and its first one, two and three, which count most in VisDial's own search."""
    words = re.findall(r"\w+", question.lower())
    return [*words, *(f"^{' '.join(words[:count])}" for count in (1, 2, 3))]


source, train, out = map(Path, sys.argv[1:])
held, rest = with_built_options(read_dialogs(source), BUILT, seed=1), read_dialogs(train)
tfidf = TfidfVectorizer(analyzer=terms)
known = tfidf.fit_transform(map(rest.text, rest.questions))
document, texts, shuffle = json.loads(source.read_bytes()), {}, random.Random(1).shuffle
rounds = (turn for dialog in document["data"]["dialogs"] for turn in dialog["dialog"])
built = [list(map(held.text, held.options[number])) for number in range(len(held.options))]
everywhere = set.intersection(*map(set, built))  # VisDial's own popular answers take their place
for number, turn in enumerate(rounds):
    answer = held.text(held.answers[number])
    options = dict.fromkeys([answer, *POPULAR, *(o for o in built[number] if o not in everywhere)])
    likeness = known @ tfidf.transform([held.text(held.questions[number])]).toarray()[0]
    for near in (-likeness).argsort(kind="stable"):
        options.setdefault(rest.text(rest.answers[near]))
        if len(options) == OPTIONS:
            break
    turn["answer_options"] = [texts.setdefault(text, len(texts)) for text in options]
    shuffle(turn["answer_options"])
    turn["answer"] = texts[answer]
document["data"]["answers"] = list(texts)
out.write_text(json.dumps(document))

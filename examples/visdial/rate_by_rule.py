"""Give N-best lists a relevance by rule: python rate_by_rule.py LISTS.jsonl RATED.jsonl

Held-out dialogs have no dense annotations, so `mmdial tune --metric ndcg` needs a stand-in. An
option counts as relevant if it takes the true answer's side and adds nothing of its own.
"""

import json
import re
import sys
from pathlib import Path

SIDES = {
    "unsure": r"(can'?t|can ?not|hard to|unable to) (tell|say)|not sure|don'?t know|unsure",
    "no": r"^(no|nope|none|not|nothing|0|zero)\b|\b(no|not|cannot)\b|n't\b",
    "yes": r"^(yes|yeah|yep|yup)\b|\bthink so\b|^(it|he|she|they|there) (is|are|does|do)$",
}
FILLER = set(
    re.findall(
        r"\S+",
        """0 a an any appear appears are be can cannot cant do does don dont hard he i in is isn it
        its know like look looks no none nope not nothing of photo picture really s say see seem
        seems she so sure t tell that the there they think to visible yeah yep yes yup""",
    )
)


def side(text: str) -> str | None:
    return next((name for name, pattern in SIDES.items() if re.search(pattern, text)), None)


def content(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - FILLER


def is_relevant(option: str, question: str, truth: str) -> bool:
    own = content(option) - content(question)
    agrees = side(option) == side(truth) and bool(side(truth) or own)
    return option == truth or (agrees and own <= content(truth))


if __name__ == "__main__":
    with Path(sys.argv[1]).open() as lists, Path(sys.argv[2]).open("w") as rated:
        for row in map(json.loads, lists):
            asked = row["context"][-1].lower(), row["reference"].lower()
            row["relevance"] = [
                float(is_relevant(each["text"].lower(), *asked)) for each in row["hypotheses"]
            ]
            print(json.dumps(row), file=rated)

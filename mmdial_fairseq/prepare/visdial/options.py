"""Builds answer options for dialogs that have none, by VisDial's recipe."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mmdial_fairseq.data.ragged import Ragged, offsets_of
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.errors import InputError

PLAUSIBLE_SHARE = 0.5
POPULAR_SHARE = 0.3


def with_built_options(dialogs: Dialogs, count: int, seed: int) -> Dialogs:
    """The answer, the answers to similar questions, the most popular ones, and random ones.

    Questions are similar when they are close in alphabetical order, so the first words count most.
    """
    random = np.random.default_rng(seed)
    texts = dialogs.texts()
    rounds = sorted(
        random.permutation(len(dialogs.questions)),
        key=lambda turn: texts[dialogs.questions[turn]].lower(),
    )
    first_id: dict[str, int] = {}  # a text that the file lists twice is one answer
    answers = [
        answer if answer == UNKNOWN else first_id.setdefault(texts[answer], answer)
        for answer in dialogs.answers[rounds].tolist()
    ]
    pool = random.permutation(list(first_id.values())).tolist()
    if len(pool) < 2:
        raise InputError(
            'options cannot be built from fewer than two different answers. Add "answer_options".'
        )
    count = min(count, len(pool))
    uses = Counter(answer for answer in answers if answer != UNKNOWN)
    popular = [answer for answer, _ in uses.most_common(int(POPULAR_SHARE * count))]
    # Half of all answers are popular ones, which must not use up the places of the plausible.
    is_rare = ~np.isin(answers, [UNKNOWN, *popular])
    rare, nearest = np.compress(is_rare, answers).tolist(), np.cumsum(is_rare).tolist()
    reach = int(PLAUSIBLE_SHARE * count / 2)
    starts, pool = random.integers(len(pool), size=len(rounds)), pool * 2

    options = np.empty((len(rounds), count), np.int32)
    for place, turn in enumerate(rounds):
        plausible = rare[max(0, nearest[place] - reach) : nearest[place] + reach]
        chosen = dict.fromkeys(
            [answers[place], *plausible, *popular, *pool[starts[place] : starts[place] + count]]
        )
        chosen.pop(UNKNOWN, None)
        options[turn] = list(chosen)[:count]
    true_answers = options[:, :1].copy()
    random.permuted(options, axis=1, out=options)
    return replace(
        dialogs,
        options=Ragged(options.ravel(), offsets_of([count] * len(rounds))),
        truth=np.where(
            dialogs.answers == UNKNOWN, UNKNOWN, np.argmax(options == true_answers, axis=1)
        ),
    )

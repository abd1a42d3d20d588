from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.data.openvidial.turns import from_other_episodes
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.positions import locate_replies
from mmdial_fairseq.evaluation.predictions import Output, Prediction


@given(st.lists(st.integers(1, 9), min_size=2, max_size=8), st.integers(0, 9))
def test_every_row_gets_one_of_another_episode(sizes, seed):
    episodes = np.repeat(3 * np.arange(len(sizes)), sizes)

    donors = from_other_episodes(episodes, seed)

    assert (episodes[donors] != episodes).all()
    assert 2 * max(sizes) > sum(sizes) or sorted(donors) == list(range(sum(sizes)))


def test_a_lone_episode_cannot_be_swapped():
    with pytest.raises(InputError, match="one episode"):
        from_other_episodes(np.zeros(5), 0)


@pytest.mark.parametrize(
    ("ids", "positions"),
    [([0, 1, 2], [1, 2, 5]), ([2], [5]), (range(6), range(6)), ([0, 1], [0, 1])],
)
def test_replies_are_found_with_or_without_first_turns(ids, positions):
    replies = [Prediction(id, "", f"turn {p} .", 0) for id, p in zip(ids, positions, strict=True)]
    found = locate_replies(Output(Path(), replies), np.array([3, 1, 2]), "turn {}.".format, "")
    assert found.tolist() == list(positions)


def test_one_other_reference_is_noticed_and_unknown_words_are_not():
    def locate(reference):
        replies = [Prediction(id, "", f"turn {id + 1} is here", 0) for id in range(20)]
        replies[7].reference = reference
        return locate_replies(Output(Path(), replies), np.array([21]), "turn {} is here".format, "")

    assert locate("<unk> 8 is <unk>").tolist() == list(range(1, 21))
    for other in ("turn 8 is there", "<unk> 9 is <unk>"):
        with pytest.raises(InputError, match="see id 7"):
            locate(other)

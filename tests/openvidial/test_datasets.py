import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.data.features import FeatureArray
from mmdial_fairseq.data.openvidial.pairs import PairDataset
from mmdial_fairseq.data.openvidial.replies import BackwardDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from tests.openvidial.helpers import random_replies
from tests.symbols import EOS, PAD, numbered_words

EPISODES = st.lists(st.integers(1, 9), min_size=1, max_size=4)


def unpadded(row):
    return row[row != PAD].tolist()


@given(
    episodes=EPISODES,
    turns=st.integers(0, 4),
    room=st.integers(8, 40),
    regions=st.sampled_from([0, 3]),
)
def test_a_context_is_the_latest_turns_of_its_own_episode_that_fit(episodes, turns, room, regions):
    replies = random_replies(episodes=episodes, window=Window(turns, room, regions))
    assert sorted(replies.ordered_indices()) == list(range(sum(episodes)))
    batch, position = replies.collater(range(len(replies))), 0
    for size in episodes:
        context = []
        for _ in range(size):
            while len(context) > 1 and (
                len(context) > turns > 0
                or sum(len(t) + regions for t in context) + regions + 3 > room
            ):
                context = context[1:]
            tokens = [token for turn in context for token in turn]
            source, reply = batch["net_input"], replies.turns[position].tolist()
            assert unpadded(source["src_tokens"][position]) == tokens[-(room - 3 - regions) :]
            assert unpadded(batch["target"][position]) == reply
            assert unpadded(source["prev_output_tokens"][position]) == [EOS, *reply[:-1]]
            assert [replies.turns[p].tolist() for p in replies.context(position)] == context
            assert (source["image_index"][position] >= 0).sum() == 1 + len(context)
            context, position = [*context, reply], position + 1


def test_the_backward_model_reads_the_reply_and_predicts_the_turn_before():
    turns = Turns.from_episodes([[[5, EOS], [6, 7, 8, EOS], [9, 9, EOS]]], numbered_words())
    backward = BackwardDataset(turns, np.array([1, 2]))
    batch = backward.collater([0, 1])
    assert [unpadded(row) for row in batch["net_input"]["src_tokens"]] == [
        [6, 7, 8, EOS],
        [9, 9, EOS],
    ]
    assert [unpadded(row) for row in batch["target"]] == [[5, EOS], [6, 7, 8, EOS]]
    assert [backward.num_tokens(i) for i in (0, 1)] == [2, 4]


def frames(numbers, *, training=True):
    turns = Turns.from_episodes([[[5, EOS]] * len(numbers)], numbered_words())
    store = FeatureArray(np.array(numbers, np.float32)[:, None])
    return PairDataset(turns, TurnImages({"features": store}, 1), 3, seed=1, training=training)


def drawn(pairs, indices):
    batch = pairs.collater(indices)
    return batch["net_input"]["images"]["features"].view(len(indices), -1), batch["real"]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_a_negative_is_never_the_turns_own_frame_or_a_missing_one(numbers):
    images, real = drawn(frames(numbers), range(len(numbers)))
    for own, row, counted in zip(numbers, images, real, strict=True):
        assert (row[0], counted[0]) == (own, own != 0)
        assert not {0, own} & set(row[1:][counted[1:]].tolist())
        if own and np.isin(numbers, [0, own], invert=True).mean() > 0.3:
            assert counted.all()


def test_negatives_follow_the_epoch_in_training_only_and_never_the_batch():
    for training in (True, False):
        pairs = frames(range(1, 50), training=training)
        pairs.set_epoch(1)
        first = drawn(pairs, range(10))[0]
        assert first[7].equal(drawn(pairs, [7])[0][0])
        pairs.set_epoch(2)
        assert first.equal(drawn(pairs, range(10))[0]) != training

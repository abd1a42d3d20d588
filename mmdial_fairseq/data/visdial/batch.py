"""Dialogs are padded into a batch. Nothing is repeated to fill it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmdial_fairseq.data.ragged import Ragged, offsets_of
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.regions import Regions
from mmdial_fairseq.modules.dualvd.inputs import DialogInputs, Options, PrefixTree, Sentences


@dataclass(frozen=True)
class Example:
    """One dialog, as sentence ids."""

    rounds: NDArray[np.int64]  # those to answer
    depths: NDArray[np.int64]  # for each of them, the number of exchanges before it
    exchanges: NDArray[np.int64]  # (question, answer) pairs
    caption: int
    dense_captions: NDArray[np.int32]
    regions: Regions


class Batch(TypedDict):
    id: Tensor  # (Q,) the rounds
    nsentences: int  # samples, which is what --batch-size counts
    ntokens: int
    net_input: DialogInputs
    answer_ids: Tensor  # (A,) the sentences that are options
    answers: PrefixTree
    options: Options
    tiebreaks: Tensor  # (Q, O)
    truth: Tensor  # (Q,) the true option's place, or -1
    relevance: Tensor  # (Q, O); zeros where there are no dense annotations


def collate(
    examples: Sequence[Example],
    corpus: Corpus,
    max_length: int,
    max_turns: int = 0,
    shared: NDArray[np.int64] | None = None,
) -> Batch:
    """With `shared`, every round's options are those sentences and the batch's true answers."""
    dialogs = corpus.dialogs
    rounds = np.concatenate([example.rounds for example in examples])
    option_ids, mask = dialogs.options.padded(rounds)
    truth, relevance = (
        dialogs.truth[rounds],
        dialogs.relevance.padded(rounds, width=mask.shape[1])[0],
    )
    if shared is not None:
        said = np.append(dialogs.answers[rounds], shared)
        _, first, places = np.unique(corpus.tiebreaks[said], return_index=True, return_inverse=True)
        option_ids, truth = np.tile(said[first], (len(rounds), 1)), places[: len(rounds)]
        mask, relevance = np.ones(option_ids.shape, bool), np.zeros(option_ids.shape, np.float32)
    answer_ids = np.unique(option_ids[mask])
    answers = prefix_tree(*corpus.tokens.padded(answer_ids, limit=max_length))
    return Batch(
        id=torch.from_numpy(rounds),
        nsentences=len(examples),
        ntokens=len(answers["node_words"]),
        net_input=_inputs(examples, corpus, max_length, max_turns),
        answer_ids=_long(answer_ids),
        answers=answers,
        options=Options(
            answers=_long(np.searchsorted(answer_ids, option_ids)), mask=torch.from_numpy(mask)
        ),
        tiebreaks=_long(corpus.tiebreaks[option_ids]),
        truth=_long(truth),
        relevance=torch.from_numpy(relevance),
    )


def _inputs(
    examples: Sequence[Example], corpus: Corpus, max_length: int, max_turns: int
) -> DialogInputs:
    def sentences(rows: Sequence[Sequence[int] | NDArray]) -> Sentences:
        ids, real = Ragged.of(rows).padded(np.arange(len(rows)), width=1)
        tokens, mask = corpus.tokens.padded(ids, limit=max_length)
        lengths = mask.sum(axis=-1) * real
        return Sentences(tokens=_long(tokens[..., : max(1, lengths.max())]), lengths=_long(lengths))

    histories: list[NDArray] = []
    history_lengths: list[NDArray] = []
    most_rounds = max(len(example.rounds) for example in examples)
    for example in examples:
        said = np.append(example.caption, example.exchanges[: example.depths.max()])
        tokens, mask = corpus.tokens.padded(said, limit=max_length)
        words, ends = tokens[mask], offsets_of(mask.sum(axis=1))
        if not max_turns:
            histories.append(words)
            history_lengths.append(ends[1 + 2 * example.depths])
            continue
        own = [
            np.append(words[: ends[1]], words[ends[max(1, last + 1 - max_turns)] : ends[last]])
            for last in 1 + 2 * example.depths
        ]
        own += [words[:0]] * (most_rounds - len(own))
        histories += own
        history_lengths += [np.array([len(history)]) for history in own]
    questions = sentences([corpus.dialogs.questions[example.rounds] for example in examples])
    inputs = {
        "caption": sentences([[example.caption] for example in examples]),
        "captions": sentences([example.dense_captions for example in examples]),
        "questions": questions,
        "history": _stack(histories).long(),
        "history_lengths": _stack(history_lengths),
        "asked": questions["lengths"].flatten().nonzero()[:, 0],
    }
    for name in examples[0].regions:
        inputs[name] = _stack([example.regions[name] for example in examples])
    if "objects" in inputs:
        inputs["object_mask"] = cast(Tensor, inputs["objects"]).any(dim=-1)
    return cast(DialogInputs, inputs)


def _stack(arrays: Sequence[NDArray]) -> Tensor:
    """Stack, padding every axis with zeros."""
    shape = np.max([array.shape for array in arrays], axis=0).clip(min=1)
    stacked = np.zeros((len(arrays), *shape), np.result_type(*arrays))
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)


def _long(values: NDArray) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


def prefix_tree(tokens: NDArray, mask: NDArray[np.bool_]) -> PrefixTree:
    """`tokens` and `mask` are (A, L). No sentence may be empty."""
    radix = int(tokens.max()) + 1
    node = np.zeros(len(tokens), np.int64)  # where each sentence has got to, within the depth
    ends = np.zeros(len(tokens), np.int64)
    words, forks, node_forks = [], [], []
    above = 0
    for column, going in zip(tokens.T, mask.T[: mask.sum(axis=1).max()], strict=False):
        steps, node[going] = np.unique(node[going] * radix + column[going], return_inverse=True)
        parents, parent_places = np.unique(steps // radix, return_inverse=True)
        words.append(steps % radix)
        forks.append(parents)
        node_forks.append(parent_places)
        ends[going] = above + node[going]
        above += len(steps)
    distinct_words, node_words = np.unique(np.concatenate(words), return_inverse=True)
    return PrefixTree(
        words=torch.from_numpy(distinct_words),
        node_words=torch.from_numpy(node_words),
        node_forks=torch.from_numpy(np.concatenate(node_forks)),
        forks=torch.from_numpy(np.concatenate(forks)),
        node_counts=[len(depth) for depth in words],
        fork_counts=[len(depth) for depth in forks],
        ends=torch.from_numpy(ends),
    )

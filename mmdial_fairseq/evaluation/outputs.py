"""Read what `fairseq-generate` printed, an N-best file, or plain lines of text."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.nbest import read_nbest
from mmdial_fairseq.evaluation.predictions import (
    Origin,
    Output,
    Prediction,
    check_one_run,
    check_same_replies,
)
from mmdial_fairseq.reading import read_lines
from mmdial_fairseq.text.vocabulary import SEPARATOR

# S-7<tab>context, T-7<tab>reference or D-7<tab>score<tab>reply. Editors strip a final tab.
TAGGED_LINE = re.compile(r"(?:([ST])-(\d{1,12})|(D)-(\d{1,12})\t[^\t]+)(?:\t(.*))?", re.DOTALL)
ORIGIN_LINE = re.compile(r"\| system ([0-9a-f]{12}), data ([0-9a-f]{8})\s*$")
STARTED, FINISHED = "| loading model(s) from", "| Translated "


def read_systems(paths: Sequence[Path]) -> dict[str, Output]:
    """Several systems' outputs on the same turns, by name."""
    outputs = [read_output(path) for path in paths]
    check_same_replies(outputs)
    return dict(zip(system_names(paths), outputs, strict=True))


def system_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name, with as much of its folder and suffix as tells it from the others."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    root = os.path.commonpath([path.parent for path in whole])
    relative = [path.relative_to(root) for path in whole]
    for shortened in (
        [path.stem for path in relative],
        [path.parts[0] for path in relative],
        [str(path) for path in relative],
    ):
        if len(set(shortened)) == len(paths):
            return shortened
    raise InputError(f"{max(whole, key=whole.count)} is given twice. Give each system once.")


def read_output(path: Path) -> Output:
    """A `fairseq-generate` output or an N-best file, told apart by content."""
    lines = read_lines(path)
    if next((line for line in lines if line.strip()), "").lstrip().startswith("{"):
        return read_nbest([path])
    return _parse_generated(path, lines)


def read_plain(hypotheses: Path, references: Path) -> Output:
    """Two files of a sentence a line. With no episodes known, each line is its own."""
    texts, truths = read_lines(hypotheses), read_lines(references)
    if len(texts) != len(truths) or not texts:
        raise InputError(
            f"{hypotheses} has {len(texts):,} lines and {references} has {len(truths):,}. "
            "They need a line for each reply, in the same order."
        )
    pairs = enumerate(zip(texts, truths, strict=True))
    return Output(hypotheses, [Prediction(n, text, truth, episode=n) for n, (text, truth) in pairs])


def _parse_generated(path: Path, lines: list[str]) -> Output:
    found: dict[str, dict[int, str]] = {"S": {}, "T": {}, "D": {}}
    log, origins = [], []
    for number, line in enumerate(lines, 1):
        match = TAGGED_LINE.fullmatch(line)
        if match is None:
            log.append(line)
            if stated := ORIGIN_LINE.search(line):
                origins.append(Origin(*stated.groups()))
                check_one_run(origins[0], origins[-1], f"{path}, line {number}")
            continue
        tag, id = match[1] or match[3], int(match[2] or match[4])
        if tag == "T" and id in found["T"]:
            raise InputError(
                f"{path}, line {number}: id {id} again. Give each run as a file of its own."
            )
        found[tag].setdefault(id, (match[5] or "").strip())  # with --nbest, the best comes first

    def logged(text: str) -> int:
        return sum(text in line for line in log)

    if logged(STARTED) > logged(FINISHED):
        raise InputError(f"{path}: fairseq-generate did not finish. Run it again.")
    if 0 < len(origins) < logged(STARTED):
        raise InputError(
            f"{path}: only some of its runs name their system, so another release of "
            "mmdial_fairseq made the others. Join only the shards of one run."
        )
    if not found["D"]:
        raise InputError(
            f"{path}: no D- lines. Expected what fairseq-generate prints without --quiet, or an "
            "N-best file. For plain text, use mmdial score --hyp and --ref."
        )
    if unpaired := found["D"].keys() ^ found["T"].keys():
        raise InputError(
            f"{path}: id {min(unpaired)} needs both a T- and a D- line. "
            "Give the whole output of fairseq-generate."
        )
    pretokenized = logged("text is pretokenized") > 0
    return Output(path, _join_episodes(found), pretokenized, origin=next(iter(origins), None))


def _join_episodes(found: dict[str, dict[int, str]]) -> list[Prediction]:
    """A reply continues an episode when its context has the reference before it."""
    replies: list[Prediction] = []
    for id, reference in sorted(found["T"].items()):
        reference = reference.replace("<<unk>>", "<unk>")  # fairseq escapes it in T- lines alone
        reply = Prediction(id, found["D"][id], reference, episode=id)
        if id in found["S"]:
            source = found["S"][id]
            reply.context = [turn.strip() for turn in source.split(SEPARATOR)] if source else []
        if replies and replies[-1].reference in (reply.context or ()):
            reply.episode = replies[-1].episode
        replies.append(reply)
    return replies

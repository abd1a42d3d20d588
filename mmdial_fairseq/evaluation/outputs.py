"""Read what `fairseq-generate` printed, an N-best file, or plain lines of text."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.nbest import read_nbest
from mmdial_fairseq.evaluation.predictions import (
    Origin,
    Output,
    Prediction,
    best_informed,
    check_one_run,
    check_same_replies,
    require_references,
)
from mmdial_fairseq.reading import read_lines
from mmdial_fairseq.text.vocabulary import SEPARATOR

# S-7<tab>context, T-7<tab>reference or D-7<tab>score<tab>reply. Editors strip a final tab.
TAGGED_LINE = re.compile(r"(?:([ST])-(\d{1,12})|(D)-(\d{1,12})\t[^\t]+)(?:\t(.*))?", re.DOTALL)
ORIGIN_LINE = re.compile(r"\| system ([0-9a-f]{12}), data ([0-9a-f]{8})\s*$")
REPLY_AS_LINE = re.compile(r"\| replies are those of --reply-as (.*\S)")
RANKED_LINE = re.compile(r"\| \S+: [\d,]+ questions in [\d,]+ dialogs")  # of a DualVD
STARTED, FINISHED = "| loading model(s) from", "| Translated "


def read_systems(paths: Sequence[Path], *, allow_withheld: bool = False) -> dict[str, Output]:
    """Several systems' outputs on the same turns, by name. All get the same episodes."""
    outputs = [read_output(path) for path in paths]
    check_same_replies(outputs)
    best = best_informed(outputs)
    for output in outputs:
        if not allow_withheld:
            require_references(output)
        for reply, known in zip(output.replies, best.replies, strict=True):
            reply.episode = known.episode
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
        return read_nbest([path], allow_withheld=True)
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
    captioned = logged("; each context begins with a caption") > 0
    unpaired = found["D"].keys() ^ found["T"].keys()
    if captioned or any(map(RANKED_LINE.search, log)):  # VisDial may withhold answers
        unpaired -= found["D"].keys()
    if unpaired:
        raise InputError(
            f"{path}: id {min(unpaired)} needs both a T- and a D- line. "
            "Give the whole output of fairseq-generate."
        )
    return Output(
        path,
        _join_episodes(found, captioned),
        pretokenized=logged("text is pretokenized") > 0,
        origin=next(iter(origins), None),
        reply_as=next((stated[1] for stated in map(REPLY_AS_LINE.search, log) if stated), ""),
        captioned=captioned,
    )


def _join_episodes(found: dict[str, dict[int, str]], captioned: bool) -> list[Prediction]:
    """A reply continues an episode when its context has the reference before it.

    Dialogs must share their caption too, which is all there is to go by if contexts have no answer.
    """
    replies: list[Prediction] = []
    for id, text in sorted(found["D"].items()):
        # fairseq escapes <unk> in T- lines alone.
        reference = found["T"].get(id, "").replace("<<unk>>", "<unk>")
        reply = Prediction(id, text, reference, episode=id, withheld=id not in found["T"])
        if id in found["S"]:
            source = found["S"][id]
            reply.context = [turn.strip() for turn in source.split(SEPARATOR)] if source else []
        replies.append(reply)

    by_caption = captioned and all(len(reply.context or ()) <= 2 for reply in replies)
    for before, reply in pairwise(replies):
        earlier, context = before.context or [], reply.context or []
        follows = by_caption or before.reference in context[captioned:]
        if follows and context and earlier[:captioned] == context[:captioned]:
            reply.episode = before.episode
    return replies

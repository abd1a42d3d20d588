"""`mmdial adversarial`."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reports.tables import TableFormat


def main(
    data: options.DataArgument,
    valid: Annotated[
        list[Path],
        Option(help="A system's output on valid, which trains its judge. Repeatable."),
    ],
    test: Annotated[list[Path], Option(help="Each system's output on test, in the same order.")],
    controls: Annotated[
        bool, Option(help="Also judge the human replies themselves, and random turns.")
    ] = True,
    arch: Annotated[
        Literal["text_judge", "coarse_judge", "fine_judge"] | None,
        Option(help="What the judge sees.", show_default="coarse_judge, if DATA allows"),
    ] = None,
    updates: Annotated[
        int | None,
        Option(
            min=1,
            help="Most training updates for each judge.",
            show_default="1,000, or more for a large valid split",
        ),
    ] = None,
    train_flags: Annotated[
        Any,
        Option(
            parser=shlex.split,
            metavar="FLAGS",
            help="More flags for fairseq-train, as '--encoder-layers 3 --seed 2'.",
        ),
    ] = "",
    feature_set: Annotated[str | None, Option(help="Which named features to read.")] = None,
    cpu: options.CpuOption = False,
    style: options.FormatOption = TableFormat.terminal,
    as_json: options.JsonOption = False,
) -> None:
    """Train a judge to tell each system's replies from human ones, and report who fools it."""
    from mmdial_fairseq import runner

    runner.warm_up()
    from mmdial_fairseq.console import notices
    from mmdial_fairseq.data.openvidial.directory import open_directory
    from mmdial_fairseq.evaluation import adversarial
    from mmdial_fairseq.evaluation.outputs import read_systems
    from mmdial_fairseq.reports.adversarial import adversarial_json, adversarial_tables

    if len(valid) != len(test):
        raise InputError("Give one --valid and one --test for each system, in the same order.")
    manifest, on_valid, on_test = open_directory(data), read_systems(valid), read_systems(test)
    for learnt_from, tested in zip(on_valid.values(), on_test.values(), strict=True):
        adversarial.check_one_system(learnt_from, tested)
    pairs = {
        name: (
            adversarial.ReplyPairs.of(learnt_from, manifest, "valid"),
            adversarial.ReplyPairs.of(tested, manifest, "test"),
        )
        for learnt_from, (name, tested) in zip(on_valid.values(), on_test.items(), strict=True)
    }
    first_valid, first_test = next(iter(pairs.values()))
    for name in adversarial.CONTROLS if controls else ():
        pairs[name] = first_valid.control(name), first_test.control(name)

    arch_name = arch or adversarial.default_judge(manifest, feature_set)
    flags = ["--arch", arch_name, *train_flags]
    flags += ["--feature-set", feature_set] if feature_set else []
    updates = updates or adversarial.default_updates(first_valid)
    notices.print(f"Each judge is a {arch_name}.")
    scores = adversarial.judge(data, pairs, updates, flags, cpu=cpu)

    if as_json:
        options.print_json(adversarial_json(scores))
    else:
        tables = adversarial_tables(scores, list(on_test), len(set(first_test.episodes)))
        options.print_tables(tables, style)

"""`--group NAME=FILE,FILE`: the runs of one system, which differ in their seeds."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.bootstrap import Scores
from mmdial_fairseq.metrics.seeds import Runs


@dataclass(frozen=True)
class Group:
    runs: Mapping[str, Scores]

    @property
    def metrics(self) -> dict[str, Runs]:
        runs = list(self.runs.values())
        return {key: Runs([scores[key] for scores in runs]) for key in runs[0]}


def find_runs(flags: Sequence[str], ungrouped: Sequence[Path]) -> dict[str, list[Path]]:
    """Each group's files. A file may be a pattern, and a name that comes again gains more."""
    if flags and ungrouped:
        raise InputError(
            f"{ungrouped[0]} is in no group. Put commas between a group's files, as in --group "
            "NAME=a,b, and give a single run a --group of its own."
        )
    groups: dict[str, list[Path]] = {}
    for flag in flags:
        name, _, files = (part.strip() for part in flag.partition("="))
        patterns = [os.path.expanduser(part.strip()) for part in files.split(",") if part.strip()]
        if not (name and patterns):
            raise InputError(f"--group {flag}: expected NAME=FILE,FILE or 'NAME=PATTERN'.")
        for pattern in patterns:
            found = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))
            if not found:
                raise InputError(f"--group {name}: no file matches {pattern}. Check the path.")
            groups.setdefault(name, []).extend(map(Path, found))
    return groups


def group_scores(
    files: Mapping[str, Sequence[Path]], scores: Mapping[str, Scores]
) -> dict[str, Group]:
    """`scores` begins with a run for each of the files, in their order."""
    runs = iter(scores.items())
    groups = {name: Group(dict(islice(runs, len(paths)))) for name, paths in files.items()}
    for name, group in groups.items():
        seen: dict[tuple[float, ...], str] = {}
        for run, own in group.runs.items():
            if (twin := seen.setdefault(tuple(s.value for s in own.values()), run)) != run:
                notices.print(
                    f"warning: in {name}, {twin} and {run} score exactly alike. If they are one "
                    "run, give it once: a copy makes the seeds seem to agree."
                )
    return groups

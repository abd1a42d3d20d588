"""A whole extraction: every check first, then each file in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from mmdial_fairseq.console import console
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.features.extractors import build_extractor
from mmdial_fairseq.features.jobs import Job, check_room
from mmdial_fairseq.features.targets import Target
from mmdial_fairseq.runtime.cpu import keep_freed_memory

FAULTS_SHOWN = 20


@dataclass(frozen=True)
class Run:
    """How the work is done. None of it changes what is computed."""

    batch_size: int
    workers: int
    num_shards: int = 1
    shard_id: int = 0
    skip_bad: bool = False
    overwrite: bool = False


def extract(targets: Sequence[Target], compute: Compute, run: Run) -> None:
    keep_freed_memory()
    extractor = cache(lambda settings: build_extractor(settings, compute))
    jobs = [
        Job(out, images, replace(settings, precision=compute.precision), extractor(settings))
        for out, images, settings in targets
    ]
    mine = {job.out: _own_part(job, run) for job in jobs if not job.is_done()}
    for job in (*jobs, *mine.values()):
        job.require_free(overwrite=run.overwrite)
    if todo := [part for part in mine.values() if not part.is_done()]:
        console.print(f"{check_room(todo)}. Running on {compute.device} in {compute.precision}.")

    unreadable: dict[str, str] = {}
    finished = [job for job in jobs if job.out not in mine]
    for job in jobs:
        alike = [other.out for other in finished if other.extractor is job.extractor]
        if job.out not in mine:
            console.print(f"{job.out}: already done")
        elif (faults := _fill(mine[job.out], alike, run)) and not run.skip_bad:
            unreadable |= faults
            continue
        elif run.num_shards > 1:
            joined = job.join(job.shards(run.num_shards))
            console.print(f"{job.out}: {'joined' if joined else 'waits for the other shards'}")
            if not joined:
                continue
        finished += [job] * (job.out in mine)
        if job.captions_path and not job.captions_path.exists():
            job.export_captions(job.captions_path)
            console.print(f"{job.captions_path}: captions")
    if unreadable:
        raise InputError(
            f"{_listed(unreadable)}\nEvery other image is done and kept. Replace these and run "
            "the command again, or add --skip-bad to give them rows of zeros."
        )


def _own_part(job: Job, run: Run) -> Job:
    return job.shards(run.num_shards)[run.shard_id] if run.num_shards > 1 else job


def _fill(job: Job, others: Sequence[Path], run: Run) -> dict[str, str]:
    """Returns the images that could not be read."""
    if job.is_done():
        return {}
    outcome = job.run(others, batch_size=run.batch_size, workers=run.workers, skip_bad=run.skip_bad)
    counts = {
        "computed": outcome.computed,
        "identical to another": outcome.repeated,
        "done earlier": outcome.resumed,
        "without an image": job.images.names.count(None),
        "unreadable": len(outcome.unreadable),
    }
    console.print(f"{job.out}: " + ", ".join(f"{n:,} {what}" for what, n in counts.items() if n))
    if outcome.unreadable and run.skip_bad:
        console.print(_listed(outcome.unreadable))
    return outcome.unreadable


def _listed(faults: dict[str, str]) -> str:
    lines = [f"  {path}: {cause}" for path, cause in faults.items()][:FAULTS_SHOWN]
    more = ["  ..."] * (len(faults) > FAULTS_SHOWN)
    return "\n".join([f"Cannot read {len(faults):,} image(s):", *lines, *more])

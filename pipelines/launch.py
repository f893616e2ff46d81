"""Runs a recipe from start to summary."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.building.head_start import head_start
from clipmill.building.lock import lock_dataset
from clipmill.building.machine import Machine
from clipmill.dataset.commit import read_commit
from clipmill.latents.spec import check_device
from clipmill.recipe import Recipe
from pipelines.flags import is_local
from pipelines.progress import show_progress
from pipelines.startup import import_beam
from pipelines.summary import build_summary


def launch(
    recipe: Recipe, runner: str = "DirectRunner", beam_flags: Sequence[str] = ()
) -> Counter[str] | None:
    """The build's counts, or None if the job was only handed over."""
    started = time.monotonic()
    with lock_dataset(recipe.output.output):
        counts = _here(recipe, beam_flags) if is_local(runner) else _on_cluster(recipe, runner, beam_flags)
        if counts is not None:
            commit = read_commit(recipe.output.output)
            print(*build_summary(commit, recipe, counts, time.monotonic() - started), sep="\n")
    return counts


@contextmanager
def working_here(recipe: Recipe) -> Iterator[Machine]:
    """Starts the children, which load their libraries while this process loads Beam."""
    machine = Machine.acquire(recipe.workers)
    try:
        machine.pool.warm()
        with show_progress():
            yield machine
    finally:
        machine.close()


def _here(recipe: Recipe, beam_flags: Sequence[str]) -> Counter[str]:
    check_device(recipe.models)
    build, before = Build.prepare(recipe), tally.totals()
    with working_here(recipe) as machine, head_start(build, machine):
        import_beam()
        from pipelines.graph import build_dataset
        from pipelines.runners import run_here

        run_here(lambda root: build_dataset(root, build), beam_flags)
    return tally.totals() - before


def _on_cluster(recipe: Recipe, runner: str, beam_flags: Sequence[str]) -> Counter[str] | None:
    from pipelines.graph import build_dataset
    from pipelines.runners import run_on_cluster

    build = Build.prepare(recipe, on_cluster=True)
    return run_on_cluster(lambda root: build_dataset(root, build), runner, beam_flags)

"""The few Beam patterns that the transforms share."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, Literal

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import IOTypeHints

from clipmill.build.prepare import Build
from clipmill.members.kind import ClipModel, SoundModel
from clipmill.recipe.outputs import WorkerSettings
from clipmill.rejections import Rejection
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.samples import Sample

METRICS_NAMESPACE = "clipmill"

PCollection = Any  # Beam ships no types that mypy can follow
Function = Callable[..., Iterable[Any]]


class Step(beam.PTransform):
    def default_type_hints(self) -> IOTypeHints:
        """Beam would read `expand`'s annotations, and cannot follow several inputs or outputs."""
        return IOTypeHints.empty()


class BuildStep(Step):
    def __init__(self, build: Build) -> None:
        super().__init__()
        self.build = build

    def counting(self, function: Function, *arguments: Any) -> beam.ParDo:
        """`beam.FlatMap`, for a function that takes a `Tally` after its arguments."""
        return beam.ParDo(_Counting(function, self.build.recipe.workers), *arguments)

    def concurrently(
        self, in_flight: int, function: Function, *arguments: Any, only: Callable[[Any], bool] | None = None
    ) -> beam.ParDo:
        """The same on threads, for one that waits for children or storage. It takes the `Machine`, too.

        An element that `only` refuses passes by as it is.
        """
        return beam.ParDo(_Concurrently(function, self.build.recipe.workers, in_flight, only), *arguments)

    def with_model_hints(self, step: beam.ParDo) -> beam.ParDo:
        """For a step that makes the members of clips. It needs an accelerator only if a model makes one."""
        runs_models = self.build.spec.made_by(ClipModel) or self.build.spec.made_by(SoundModel)
        return step.with_resource_hints(**self.build.resource_hints) if runs_models else step


class _Counting(beam.DoFn):
    def __init__(self, function: Function, workers: WorkerSettings) -> None:
        self._function = function
        self._workers = workers

    def setup(self) -> None:
        self._machine = Machine.acquire(self._workers)
        self._tally = Tally(self._machine.progress)

    def process(self, element: Any, *arguments: Any) -> Iterable[Any]:
        return self._function(element, *arguments, self._tally)

    def finish_bundle(self) -> Iterable[Any]:
        self._report()
        return ()

    def teardown(self) -> None:
        self._machine.release()

    def _report(self) -> None:
        """Beam's counters work only on a DoFn's own thread, so the library counts aside and this hands over."""
        for name, amount in self._tally.counts(reset=True).items():
            Metrics.counter(METRICS_NAMESPACE, name).inc(amount)


class _Concurrently(_Counting):
    def __init__(
        self, function: Function, workers: WorkerSettings, in_flight: int, only: Callable[[Any], bool] | None
    ) -> None:
        super().__init__(function, workers)
        self._in_flight, self._only = in_flight, only

    def setup(self) -> None:
        super().setup()
        self._threads = ThreadPoolExecutor(self._in_flight)

    def start_bundle(self) -> None:
        self._running, self._done = 0, SimpleQueue[Future[Iterable[Any]]]()

    def process(self, element: Any, *arguments: Any) -> Iterator[Any]:
        if self._only and not self._only(element):
            yield element
        else:
            call = self._threads.submit(self._function, element, *arguments, self._machine, self._tally)
            call.add_done_callback(self._done.put)
            self._running += 1
        yield from self._finished(leave=self._in_flight - 1)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._finished(leave=0))

    def teardown(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        super().teardown()

    def _finished(self, leave: int) -> Iterator[Any]:
        while self._running > leave or not self._done.empty():
            call = self._done.get()
            self._running -= 1
            self._report()
            yield from call.result()


class SplitByType(Step):
    """One collection for each of the types. Rejections are counted here, by reason."""

    def __init__(self, *types: type) -> None:
        super().__init__()
        self._types = types

    def expand(self, mixed: PCollection) -> tuple[PCollection, ...]:
        names = [kind.__name__ for kind in self._types]
        tagged = mixed | beam.Map(_tag).with_outputs(*names)
        return tuple(tagged[name] for name in names)


def _tag(element: Any) -> Any:
    if isinstance(element, Rejection):
        Metrics.counter(METRICS_NAMESPACE, f"rejected_{element.reason}").inc()
    return beam.pvalue.TaggedOutput(type(element).__name__, element)


class Join(Step):
    """`CoGroupByKey`, for groups that fit in memory. A value is pickled once, and not at each of the runner's hops."""

    def expand(self, keyed: tuple[PCollection, ...]) -> PCollection:
        packed = [one | f"Pack {side}" >> beam.Map(_pack, side) for side, one in enumerate(keyed)]
        together = packed | beam.Flatten() if len(packed) > 1 else packed[0]
        return together | beam.GroupByKey() | beam.Map(_unpack, len(keyed))


def _pack(pair: Any, side: int) -> Any:
    return pair[0], pickle.dumps((side, pair[1]))


def _unpack(group: Any, sides: int) -> Any:
    found: list[list[Any]] = [[] for _ in range(sides)]
    for side, value in map(pickle.loads, group[1]):
        found[side].append(value)
    return group[0], found


class Census(beam.CombineFn):
    """Sums a collection into a small object that has `add` and `merge`."""

    def __init__(self, kind: Callable[[], Any]) -> None:
        super().__init__()
        self._kind = kind

    def create_accumulator(self) -> Any:
        return self._kind()

    def add_input(self, census: Any, element: Any) -> Any:
        census.add(element)
        return census

    def merge_accumulators(self, censuses: Iterable[Any]) -> Any:
        merged = self._kind()
        for census in censuses:
            merged.merge(census)
        return merged

    def extract_output(self, census: Any) -> Any:
        return census


def by_source_id(sample: Sample) -> tuple[str, Sample]:
    return sample.clip.row.source_id, sample


def nothing(like: PCollection) -> PCollection:
    return like.pipeline | "Start nothing" >> beam.Impulse() | "Nothing" >> beam.FlatMap(lambda _: ())


def after(elements: PCollection, check: PCollection, label: str = "Wait for the check") -> PCollection:
    """The elements, held back until `check` has run without raising."""
    return elements | label >> beam.Map(lambda element, _: element, beam.pvalue.AsList(check))


def read_committed(
    pipeline: beam.Pipeline, folder: Literal["index", "probes", "rejects"], build: Build
) -> PCollection:
    """The `Sample`s, `Probe`s or `Rejection`s of the parent commit, a part of their table to a worker."""
    output = build.output
    return (
        pipeline
        | f"Start {folder}" >> beam.Impulse()
        | f"List {folder}" >> beam.FlatMap(lambda _: enumerate(getattr(output.parent, folder, ())))
        | f"Spread {folder}" >> Spread(build)
        | f"Read {folder}" >> beam.FlatMap(lambda part: output.committed(folder, *part))
    )


class Spread(BuildStep):
    """Breaks fusion after a fan-out. One process has nowhere to spread to, and spares itself the copy."""

    def expand(self, elements: PCollection) -> PCollection:
        return elements | (beam.Reshuffle() if self.build.on_cluster else beam.Map(lambda element: element))

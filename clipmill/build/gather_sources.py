"""Groups rows by file, and pairs each file with what the parent commit knows of it."""

from collections.abc import Iterable, Iterator, Sequence

from clipmill.build.spec import SampleSpec
from clipmill.build.videos import Source
from clipmill.dataset.probes import Probe
from clipmill.rows import Row
from clipmill.samples import Sample
from clipmill.storage import public_uri

Listing = tuple[Sequence[Row], Sequence[Sample]]  # an id's rows, and its committed samples


def list_id(rows: Iterable[Row], committed: Iterable[Sample], spec: SampleSpec) -> Iterator[Listing]:
    """A sample that lacks a member or a score is made again from its own row, even if no input lists it."""
    by_span, samples = {row.span: row for row in rows}, list(committed)
    if not all(map(spec.is_complete, samples)):
        # All of the id's rows, since `--max_clips` is shared among them.
        by_span = {sample.clip.row.span: sample.clip.row for sample in samples} | by_span
    if by_span:
        yield list(by_span.values()), samples


def by_uri(item: Listing | Probe) -> Iterator[tuple[str, Listing | Probe]]:
    if isinstance(item, Probe):
        yield item.source_uri, item
        return
    rows, samples = item
    for uri in {row.uri for row in rows}:
        yield public_uri(uri), ([row for row in rows if row.uri == uri], samples)


def gather_source(listed: Sequence[Listing], probes: Sequence[Probe] = ()) -> Iterator[Source]:
    """From the listings and the probe that share one URI."""
    if listed:
        rows = sorted((row for rows, _ in listed for row in rows), key=lambda row: row.order, reverse=True)
        yield Source(rows, [sample for _, samples in listed for sample in samples], next(iter(probes), None))

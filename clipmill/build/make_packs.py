"""One pass over some clips' frames, which feeds the writers, annotators and models."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from clipmill.annotators.annotator import SoundReader
from clipmill.build.jobs import Segment, Task
from clipmill.build.spec import SampleSpec
from clipmill.cache.packs import Pack, PackWriter
from clipmill.media.spool import Spool
from clipmill.members.kind import ClipModel, FrameWriter
from clipmill.rejections import Rejected


def make_packs(
    tasks: Sequence[Task],
    paths: Mapping[str, Path],
    spec: SampleSpec,
    render: Callable[..., dict[str, Pack]],
    spool: Spool | None = None,
) -> dict[str, Pack]:
    """The models start on each clip as it arrives, and the child is free again before they are done."""
    makers = {suffix: member.maker for suffix, member in spec.members.items() if suffix in paths}
    models = {suffix: maker for suffix, maker in makers.items() if isinstance(maker, ClipModel)}
    encoded: dict[ClipModel, dict[int, Future[Any]]] = {model: {} for model in models.values()}

    def encode(item: tuple[int, Any]) -> None:
        for model, by_place in encoded.items():
            by_place[item[0]] = model.submit(model.model, item[1])

    readers = {name: found.reader for name, found in spec.annotators.items() if name in paths}
    segment = Segment(
        tasks,
        writers={suffix: maker for suffix, maker in makers.items() if isinstance(maker, FrameWriter)},
        readers={name: found for name, found in readers.items() if not isinstance(found, SoundReader)},
        paths={name: path for name, path in paths.items() if name not in models},
        emits_pixels=bool(models),
        curation=spec.curation,
        decoder=spec.decoder,
        look=spec.look,
        spool=spool,
    )
    packs = render(segment, on_item=encode)
    return packs | {s: _pack_arrays(s, encoded[model], segment, paths[s]) for s, model in models.items()}


def _pack_arrays(suffix: str, encoded: Mapping[int, Future[Any]], segment: Segment, path: Path) -> Pack:
    with PackWriter(path, segment.decoder) as writer:
        for place, arrays in encoded.items():
            fingerprint = segment.tasks[place].fingerprints[suffix]
            try:
                writer.array(fingerprint, arrays.result()[suffix])
            except Rejected as fault:
                writer.pack.faults[fingerprint] = fault
    return writer.pack

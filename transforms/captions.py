"""Edits, the captioner and the template."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from clipmill import storage
from clipmill.build.caption_clips import caption_clip
from clipmill.build.edit_samples import EditCensus, Uncaptioned, attach_edits, check_edits, edit_sample
from clipmill.build.prepare import Build
from clipmill.captioners.captioner import Captioner
from clipmill.edits import Edit
from clipmill.inputs.edits import read_edits
from clipmill.rejections import Reason, Rejection
from clipmill.remarks import Remark
from clipmill.samples import Sample
from transforms.wiring import BuildStep, Census, PCollection, SplitByType, Spread, Step, after, read_committed


class EditSamples(BuildStep):
    """`Sample`s -> (`Sample`s, `Uncaptioned` ones, `Rejection`s, `Remark`s). It refuses to lose a caption."""

    def expand(self, samples: PCollection) -> tuple[PCollection, ...]:
        build, recipe = self.build, self.build.recipe
        edited, seen = samples | "No edits yet" >> beam.Map(lambda sample: (sample, [])), []
        files, output = recipe.captions.edits, build.output
        starts_anew = output.overwrite and not (output.append or output.is_input)
        has_drops = bool(output.parent and Reason.DROPPED in output.parent.rejections)
        if files or has_drops:
            edits = (
                samples.pipeline
                | beam.Impulse()
                | "Read" >> beam.FlatMap(lambda _: read_edits(files, recipe.input))
            )
            rejects = read_committed(samples.pipeline, "rejects", build)
            dropped = rejects | beam.Filter(lambda old: old.reason == Reason.DROPPED and not starts_anew)
            for column in ("source_id", "key"):
                edited, *found = (edited, edits, dropped) | f"By {column}" >> _Join(column)
                seen += found
        results = edited | beam.FlatMap(edit_sample, recipe.captions, build.captioner)
        types = (Sample, Uncaptioned, Rejection, Remark, EditCensus)
        done, waiting, *said, censuses = (results, *seen) | beam.Flatten() | SplitByType(*types)
        shown = [storage.public_uri(file) for file in files]
        check = (
            censuses
            | beam.CombineGlobally(Census(EditCensus))
            | "Check" >> self.counting(check_edits, shown, output.overwrite, build.is_dry_run)
        )
        return after(done, check), after(waiting, check, "Hold the captioner"), *said


class CaptionClips(BuildStep):
    """`Uncaptioned` samples -> (`Sample`s, `Rejection`s, `Remark`s)."""

    def __init__(self, build: Build, captioner: Captioner) -> None:
        super().__init__(build)
        self._captioner = captioner

    def expand(self, waiting: PCollection) -> tuple[PCollection, ...]:
        build, captioner = self.build, self._captioner
        # The captioner holds to its own limit. The other threads have the next frames ready.
        threads = captioner.in_flight + 2 * build.parallelism
        ask = self.concurrently(
            threads, caption_clip, captioner, build.recipe.captions.caption_template, build.cache
        )
        hints = build.resource_hints if captioner.uses_gpu else {}
        answers = waiting | Spread(build) | "Caption" >> ask.with_resource_hints(**hints)
        return tuple(answers | SplitByType(Sample, Rejection, Remark))


class _Join(Step):
    """(samples with their edits, `Edit`s, earlier drops) -> (the first with more edits, all else)."""

    def __init__(self, column: str) -> None:
        super().__init__()
        self._column = column

    def expand(self, inputs: tuple[PCollection, ...]) -> tuple[PCollection, ...]:
        (edited, edits, dropped), column = inputs, self._column

        def by_column(item: Edit | Rejection) -> Iterator[tuple[str, Any]]:
            if name := getattr(item, column):
                yield name, item

        def by_sample(pair: Any) -> tuple[str, Any]:
            clip = pair[0].clip
            return clip.key if column == "key" else clip.row.source_id, pair

        keyed = (
            edited | beam.Map(by_sample),
            edits | "Key edits" >> beam.FlatMap(by_column),
            dropped | "Key drops" >> beam.FlatMap(by_column),
        )
        joined = keyed | beam.CoGroupByKey() | beam.Values() | beam.FlatMap(attach_edits, column == "key")
        return tuple(joined | beam.Partition(lambda item, _: int(not isinstance(item, tuple)), 2))

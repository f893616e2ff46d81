"""Steps that settle the set of samples before any shard is written."""

from collections.abc import Iterable, Iterator

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from clipmill.build.check_outcome import RejectionCensus, check_outcome
from clipmill.build.embed_captions import best_known, caption_of, embed_captions, with_embedding
from clipmill.build.keep_committed import Loss, check_loss, reconcile, total_loss
from clipmill.build.prepare import Build
from clipmill.members.kind import TextModel
from clipmill.samples import Member, Sample
from transforms.wiring import (
    BuildStep,
    Census,
    Join,
    PCollection,
    SplitByType,
    after,
    by_source_id,
    nothing,
    read_committed,
)


class KeepCommitted(BuildStep):
    """(`Sample`s, `Rejection`s) -> `Sample`s: adds the committed ones that stay, and refuses a large loss.

    Given the `Row`s too, a sample whose source is gone still takes its row's captions and label.
    """

    def expand(self, inputs: tuple[PCollection, ...]) -> PCollection:
        fresh, rejections, *rows = inputs
        build, output = self.build, self.build.output
        if not output.pin:
            return fresh | "Nothing is committed" >> beam.Map(lambda sample: sample)
        committed = read_committed(fresh.pipeline, "index", build)
        by_id = (
            fresh | "Key fresh" >> beam.Map(by_source_id),
            committed | "Key committed" >> beam.Map(by_source_id),
            rejections
            | "Key rejections" >> beam.FlatMap(lambda r: [(r.source_id, r)] if r.source_id else []),
            (rows[0] if rows else nothing(fresh)) | "Key rows" >> beam.Map(lambda row: (row.source_id, row)),
        )
        joined = by_id | Join() | beam.Values()
        reconciled = joined | "Reconcile" >> self.counting(reconcile, build.spec, output)
        samples, losses = reconciled | SplitByType(Sample, Loss)
        loss = losses | beam.CombineGlobally(total_loss)
        return after(samples, loss | "Check" >> self.counting(check_loss, output, build.is_dry_run))


class CheckOutcome(BuildStep):
    """(`Sample`s, `Row`s, `Rejection`s) -> `Sample`s. It fails with no sample, or too many unreadable rows."""

    def expand(self, inputs: tuple[PCollection, PCollection, PCollection]) -> PCollection:
        samples, rows, rejections = inputs
        check = (
            samples
            | "Count samples" >> beam.combiners.Count.Globally()
            | beam.Map(
                check_outcome,
                AsSingleton(rows | "Count rows" >> beam.combiners.Count.Globally()),
                AsSingleton(rejections | beam.CombineGlobally(Census(RejectionCensus))),
                self.build.recipe.output.max_reject_rate,
            )
        )
        return after(samples, check)


class EmbedCaptions(BuildStep):
    """`Sample`s -> `Sample`s with `text.npy`, given `--text_encoder`. It starts once all clips are encoded."""

    def expand(self, samples: PCollection) -> PCollection:
        samples = samples | "Keep all" >> beam.Map(lambda sample: sample)
        for suffix in sorted(self.build.spec.made_by(TextModel)):
            samples = samples | suffix >> _Embed(self.build, suffix)
        return samples


class _Embed(BuildStep):
    def __init__(self, build: Build, suffix: str) -> None:
        super().__init__(build)
        self._suffix = suffix

    def expand(self, samples: PCollection) -> PCollection:
        build, member = self.build, self.build.spec.members[self._suffix]
        embed = self.counting(embed_captions, self._suffix, member.maker, build.cache)
        embeddings = (
            samples
            | beam.Map(caption_of, member)
            | beam.CombinePerKey(best_known)
            | beam.BatchElements(min_batch_size=64, max_batch_size=64)
            | "Embed" >> embed.with_resource_hints(**build.resource_hints)
        )
        keyed = samples | "Key by caption" >> beam.Map(lambda sample: (caption_of(sample, member)[0], sample))
        return (keyed, embeddings) | beam.CoGroupByKey() | beam.Values() | beam.FlatMap(_attach, self._suffix)


def _attach(group: tuple[Iterable[Sample], Iterable[Member]], suffix: str) -> Iterator[Sample]:
    samples, (embedding,) = group
    return (with_embedding(sample, suffix, embedding) for sample in samples)

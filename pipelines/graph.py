"""The build, as one Beam graph for every runner."""

from typing import NamedTuple

import apache_beam as beam

from clipmill import Build
from clipmill.build.list_remarks import plan_remarks
from transforms import (
    AssignShards,
    CheckOutcome,
    CommitDataset,
    DropCopies,
    EmbedCaptions,
    FilterRows,
    KeepCommitted,
    PlanClips,
    ProbeVideos,
    ReadManifests,
    RenderClips,
    WriteShards,
)
from transforms.captions import CaptionClips, EditSamples
from transforms.datasets import CompleteSamples, MergeSamples, ReadDatasets
from transforms.remarks import FindRepeats
from transforms.vectors import EmbedClips
from transforms.wiring import PCollection, nothing


class Account(NamedTuple):
    """What the steps so far have to show beside their work."""

    rows: PCollection
    rejections: tuple[PCollection, ...]
    remarks: tuple[PCollection, ...]

    def adding(self, rejections: PCollection, remarks: PCollection) -> "Account":
        return Account(self.rows, (*self.rejections, rejections), (*self.remarks, remarks))


def build_dataset(root: beam.Pipeline, build: Build) -> PCollection:
    """Adds the whole build to a pipeline. The result holds the content of `dataset.json`, once committed."""
    if not build.carries_samples:
        rows, malformed = root | ReadManifests(build)
        return build_from_rows(rows, malformed, build)
    shortfalls, account = plan_stored(root, build)
    samples, failed = shortfalls | CompleteSamples(build)
    return _store(samples, failed, nothing(samples), account, build)


def build_from_rows(rows: PCollection, malformed: PCollection, build: Build) -> PCollection:
    plans, account = plan_videos(rows, malformed, build)
    samples, failed, probes = plans | RenderClips(build)
    return _store(samples, failed, probes, account, build)


def plan_videos(rows: PCollection, malformed: PCollection, build: Build) -> tuple[PCollection, Account]:
    """This and the next two are the steps that `clipmill plan` shares."""
    wanted, unwanted = rows | FilterRows(build)
    videos, unreadable = wanted | ProbeVideos(build)
    plans = videos | DropCopies(build) | PlanClips(build)
    return plans, Account(rows, (malformed, unwanted, unreadable), (plans | beam.FlatMap(plan_remarks),))


def plan_stored(root: beam.Pipeline, build: Build) -> tuple[PCollection, Account]:
    stored, unwanted = root | ReadDatasets(build)
    shortfalls, merged = stored | MergeSamples(build)
    rows = stored | "Rows" >> beam.Map(lambda sample: sample.clip.row)
    return shortfalls, Account(rows, (unwanted,), (merged,))


def settle(
    fresh: PCollection, failed: PCollection, account: Account, build: Build
) -> tuple[PCollection, PCollection, Account]:
    """The samples of the next commit: those that are done, and those that wait for a caption."""
    repeats = (fresh | FindRepeats(build),) if build.output.append and build.output.pin else ()
    rejected = (*account.rejections, failed) | "Rejected so far" >> beam.Flatten()
    samples = (fresh, rejected, account.rows) | KeepCommitted(build)
    if not build.is_dry_run:
        samples = (samples, account.rows, rejected) | CheckOutcome(build)
    done, waiting, dropped, remarks = samples | EditSamples(build)
    return done, waiting, Account(account.rows, (rejected, dropped), (*account.remarks, *repeats, remarks))


def _store(
    fresh: PCollection, failed: PCollection, probes: PCollection, account: Account, build: Build
) -> PCollection:
    samples, waiting, account = settle(fresh, failed, account, build)
    if build.captioner:
        captioned, unanswered, remarks = waiting | CaptionClips(build, build.captioner)
        samples = (samples, captioned) | "Samples" >> beam.Flatten()
        account = account.adding(unanswered, remarks)
    vectors = None
    if build.embedder:
        samples, vectors, filtered, remarks = samples | EmbedClips(build)
        account = account.adding(filtered, remarks)
    written = samples | EmbedCaptions(build) | AssignShards(build) | WriteShards(build)
    rejections = account.rejections | "Rejections" >> beam.Flatten()
    return (written, account.rows, rejections, probes, *account.remarks) | CommitDataset(build, vectors)

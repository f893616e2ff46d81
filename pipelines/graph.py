"""The build, as one Beam graph for every runner."""

import apache_beam as beam

from clipmill import Build
from transforms import (
    AssignShards,
    CheckOutcome,
    CommitDataset,
    EmbedCaptions,
    KeepCommitted,
    PlanClips,
    ProbeVideos,
    ReadManifests,
    RenderClips,
    WriteShards,
)


def build_dataset(root: beam.Pipeline, build: Build) -> None:
    rows, malformed = root | ReadManifests(build)
    videos, unreadable = rows | ProbeVideos(build)
    samples, failed, probes = videos | PlanClips(build) | RenderClips(build)
    rejections = (malformed, unreadable, failed) | beam.Flatten()

    samples = (samples, rejections) | KeepCommitted(build)
    samples = (samples, rows, rejections) | CheckOutcome(build) | EmbedCaptions(build)
    written = samples | AssignShards(build) | WriteShards(build)
    (written, rejections, probes) | CommitDataset(build)

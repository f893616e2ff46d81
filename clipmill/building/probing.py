"""Looks up a video's probe, else makes it."""

import contextlib
import errno
import json
import zlib
from collections.abc import Iterator
from dataclasses import replace

import xxhash

from clipmill import storage
from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.building.jobs import probe_file
from clipmill.building.machine import Machine
from clipmill.building.sources import Probe, Source, Video
from clipmill.errors import RecipeError, StorageError
from clipmill.rejections import Reason, Rejected, Rejection, Stage
from clipmill.storage import FileInfo, public_uri

_REASONS = {errno.ENOENT: Reason.MISSING, errno.ENOTDIR: Reason.MISSING, errno.EFBIG: Reason.TOO_LARGE}
_OUTAGES = {errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.ENOMEM}


def probe_source(source: Source, build: Build, machine: Machine) -> list[Video] | list[Rejection]:
    try:
        with file_faults():
            file = storage.store_for(source.uri).stat(source.uri)
        probe = _recall(source, file, build) or _probe(source, file, build, machine)
        _check_id_is_free(source, probe, build)
    except Rejected as fault:
        machine.downloads.forget(source.uri)
        tally.add(videos=1)
        return source.rejected(Stage.PROBE, fault)
    return [Video(source, probe)]


def probe_again(video: Video, path: str, build: Build, machine: Machine) -> Video:
    """By decoding, after the packets have misled."""
    probe = replace(video.probe, info=machine.pool.run(probe_file, path, True).to_bytes())
    _stage(probe, build)
    return Video(video.source, probe)


@contextlib.contextmanager
def file_faults() -> Iterator[None]:
    """An error about the one file is its rejection; one about the disk or the mount fails the run."""
    try:
        yield
    except RecipeError as error:  # a row's URL is of a kind that we cannot read
        raise Rejected(Reason.UNREADABLE, str(error)) from None
    except OSError as error:
        if error.errno in _OUTAGES and not isinstance(error, ConnectionError):
            raise StorageError(str(error)) from error
        reason = Reason.MISSING if isinstance(error, FileNotFoundError) else _REASONS.get(error.errno or 0)
        raise Rejected(reason or Reason.UNREADABLE, error.strerror or str(error)) from None


def _recall(source: Source, file: FileInfo, build: Build) -> Probe | None:
    if file.version is None:
        return None
    if source.remembered and source.remembered.describes(file):
        return source.remembered
    facts = (public_uri(source.uri), file.size_bytes, file.version)
    try:
        content_hash, info = json.loads(
            zlib.decompress(build.staging.read(_staged_name(build, *facts)) or b"")
        )
    except zlib.error:  # not there, or torn by a power cut
        return None
    return Probe(*facts, content_hash, bytes.fromhex(info))


def _probe(source: Source, file: FileInfo, build: Build, machine: Machine) -> Probe:
    if file.size_bytes == 0:  # a pipe or a device is "empty" too, and opening it could block for ever
        raise Rejected(Reason.UNREADABLE, "the file is empty")
    with contextlib.ExitStack() as stack:
        with file_faults():
            path = stack.enter_context(machine.downloads.local(source.uri, keep=not build.is_dry_run))
            content_hash = _hash_file(path)
        if source.remembered and source.remembered.content_hash == content_hash:
            info = source.remembered.info
        else:
            info = machine.pool.run(probe_file, path, False).to_bytes()
    probe = Probe(public_uri(source.uri), file.size_bytes, file.version, content_hash, info)
    _stage(probe, build)
    return probe


def _stage(probe: Probe, build: Build) -> None:
    if probe.version is not None and not build.is_dry_run:
        name = _staged_name(build, probe.source_uri, probe.size_bytes, probe.version)
        data = zlib.compress(json.dumps([probe.content_hash, probe.info.hex()]).encode())
        build.staging.write(name, data, durable=False, replace=True)


def _staged_name(build: Build, uri: str, size_bytes: int | None, version: str) -> str:
    return build.staging.name_for("probes", uri, size_bytes, version)


def _hash_file(path: str) -> str:
    found = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(2**20):
            found.update(piece)
    return found.hexdigest()


def _check_id_is_free(source: Source, probe: Probe, build: Build) -> None:
    """An append adds. Another file with a committed id is a clash, unless it is the same video, moved."""
    if not build.recipe.output.append:
        return
    for sample in source.committed:
        if sample.clip.row.uri != probe.source_uri and sample.source_hash != probe.content_hash:
            detail = (
                f"the id {sample.clip.row.source_id!r} already belongs to {sample.clip.row.uri}: give ids with "
                "--id_column, or a --video_root above both folders"
            )
            raise Rejected(Reason.DUPLICATE_ID, detail)

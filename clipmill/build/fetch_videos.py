"""Small remote videos are fetched ahead, many at once: it is the wait for each answer that limits them."""

from dataclasses import replace

from clipmill import storage
from clipmill.build.probe_videos import probe_key
from clipmill.build.spec import SampleSpec
from clipmill.build.videos import Source
from clipmill.cache.lookup import Cache
from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.runtime.local_copy import LocalCopy
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.storage import FileInfo


def is_remote_file(source: Source) -> bool:
    return bool(storage.scheme(source.uri)) and not (source.rows[0].virtual or storage.in_archive(source.uri))


def fetch_source(
    source: Source,
    spec: SampleSpec,
    salvage: bool,
    cache: Cache,
    resumes: bool,
    machine: Machine,
    tally: Tally,
) -> list[Source] | list[Rejection]:
    """A video that no earlier build can have seen takes one request. Any other is asked about first."""

    def is_done(file: FileInfo) -> bool:
        if source.remembered and source.remembered.describes(file):
            return all(map(spec.is_complete, source.committed))
        return resumes and cache.is_staged([probe_key(source.uri, file, salvage)])

    try:
        with machine.downloads.turn(source.uri), LocalCopy(source.rows[0], machine, tally) as copy:
            known = copy.stat() if source.remembered or resumes else None
            fetched = None if known and is_done(known) else copy.fetch_if_small()
            file = known or fetched or copy.stat()
            copy.keep_for_next_stage()
    except Rejected as fault:
        tally.add(videos=1)
        return source.rejected(Stage.PROBE, fault)
    return [replace(source, file=file)]

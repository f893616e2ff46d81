import pytest

from tests.loader.reading import SHAPES
from tests.loader.synthetic import write_numbered


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """Samples a0 to a22, of one shape, in shards of 7, 7, 7 and 2."""
    return write_numbered(tmp_path_factory.mktemp("plain"), 23)


@pytest.fixture(scope="session")
def bucketed(tmp_path_factory):
    """Samples b0 to b32 in one shard, in buckets of 17, 10 and 6."""
    return write_numbered(tmp_path_factory.mktemp("bucketed"), SHAPES, "b", per_shard=100)


@pytest.fixture(scope="session")
def long(tmp_path_factory):
    """Samples c0 to c5, of 30 frames at 30 fps, 8 high and 16 wide."""
    return write_numbered(tmp_path_factory.mktemp("long"), [(30, 8, 16)] * 6, "c")

import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from clipmill.storage import store_for


@dataclass
class Place:
    """An empty folder on one kind of storage, and the server behind it."""

    root: str
    scratch: Path
    server: object = None

    @property
    def store(self):
        return store_for(self.root)

    def file(self, content):
        path = self.scratch / uuid.uuid4().hex
        path.write_bytes(content)
        return path

    def put(self, name, content):
        if self.root.startswith("http"):
            return self.server.put(name, content)
        uri = f"{self.root}/{name}"
        assert self.store.publish(self.file(content), uri, replace=True)
        return uri

    def download(self, uri, max_bytes=1 << 30):
        self.store.download(uri, self.scratch / "download", max_bytes=max_bytes)
        return (self.scratch / "download").read_bytes()


def _place_fixture(*kinds):
    @pytest.fixture(params=kinds)
    def place(request, tmp_path):
        if request.param == "local":
            return Place(str(tmp_path / "root"), tmp_path)
        server = request.getfixturevalue(f"{request.param}_server")
        return Place(server.url if request.param == "web" else server.new_bucket(), tmp_path, server)

    return place


anywhere = _place_fixture("local", "gcs", "s3", "web")
writable = _place_fixture("local", "gcs", "s3")
remote = _place_fixture("gcs", "s3", "web")
bucket = _place_fixture("gcs", "s3")
web = _place_fixture("web")
s3 = _place_fixture("s3")
gcs = _place_fixture("gcs")

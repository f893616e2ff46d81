from pathlib import Path

import pytest

from tests.runners.dataflow import Dataflow, upload_videos
from tests.servers.loopback import serving


@pytest.fixture
def offline(storage_environment, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("offline")))


@pytest.fixture
def dataflow(offline, gs_bucket, tmp_path):
    service = Dataflow(tmp_path, gs_bucket)
    with serving(service.httpd):
        yield service


@pytest.fixture
def gs_videos(gs_bucket, tmp_path):
    return upload_videos(f"{gs_bucket}/videos", tmp_path)

"""A real Airflow, in a home of its own. It reads its settings on import, so they are set before any test loads."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.builds import ROOT
from tests.runners.conftest import dataflow, gs_videos, offline  # noqa: F401

HOME = tempfile.mkdtemp(prefix="clipmill-airflow-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
BUNDLES = [
    {
        "name": name,
        "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
        "kwargs": {"path": str(path)},
    }
    for name, path in {
        "example": ROOT / "templates/airflow",
        "tests": Path(__file__).with_name("dags"),
    }.items()
]
for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[name]
os.environ.update(
    AIRFLOW_HOME=HOME,
    AIRFLOW__CORE__LOAD_EXAMPLES="False",
    AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT="300",
    AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST=json.dumps(BUNDLES),
    AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT=json.dumps(
        {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True, "project": "some-project"}}
    ),
    NO_GCE_CHECK="true",
)


@pytest.fixture(scope="session")
def database():
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True)


@pytest.fixture
def google(dataflow, monkeypatch):  # noqa: F811
    """The Google provider's hook talks to the stand-in."""
    from airflow.providers.google.cloud.hooks.dataflow import DataflowHook

    monkeypatch.setattr(
        DataflowHook, "get_client_options", lambda *_, **__: {"api_endpoint": f"{dataflow.url}/"}
    )
    return dataflow

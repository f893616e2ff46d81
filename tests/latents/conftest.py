import functools

import pytest

from tests.latents.models import save_pipeline, save_vae


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of a tiny VAE, by kind."""
    return functools.cache(lambda kind: save_vae(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory):
    return save_pipeline(tmp_path_factory.mktemp("pipeline"))

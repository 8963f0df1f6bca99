import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.deprecations import filters_for_our_modules
from tests.support.server import Server

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
for name in list(os.environ):
    if name.lower() in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        del os.environ[name]
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
# Or each of some hundreds of processes would compile the product again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONWARNINGS"] = filters_for_our_modules()


def pytest_collection_finish():
    """Or every full collection would walk Qt, Dask and the rest of what the tests import."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("SLUICEWAY_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def serve():
    servers = []

    def make(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield make
    for server in servers:
        server.close()


@pytest.fixture
def server(serve):
    return serve()

import os
from pathlib import Path

import pytest
from hypothesis import settings

# Before NumPy loads. With a test process on each core, its threads make small products several times slower.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_configuration(tmp_path_factory, monkeypatch):
    """No test sees, or makes, a real user's key."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("PREREG_REFERENCE_DATA")
    if not folder:
        pytest.skip("PREREG_REFERENCE_DATA is not set")
    return Path(folder)

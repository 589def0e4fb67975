import pytest

from sim.engine import forking


@pytest.fixture(autouse=True)
def nothing_compiled(monkeypatch):
    """These studies use no numba. What an earlier test compiled would make each worker a new interpreter."""
    monkeypatch.setattr(forking, "holds_fresh_code", lambda: False)

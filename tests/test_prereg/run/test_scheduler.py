"""The probe of a cluster, against real Dask processes on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack

import distributed
import pytest
from studies import wait_until

from prereg.errors import BadInput
from prereg.run.scheduler import require_ready

WITHOUT_THE_TOOL = "sys.modules['sim'] = sys.modules['prereg'] = None"
ANOTHER_PYTHON = "import platform; platform.python_version = lambda: '3.0.1'"


@pytest.fixture
def dask(tmp_path):
    found = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(role, prelude="pass"):
            code = f"import sys; {prelude}; from distributed.cli.dask_{role} import main; main()"
            options = ["--scheduler-file", found, "--host", "127.0.0.1", "--no-dashboard"]
            options += ["--dashboard-address", "127.0.0.1:0"]
            options += (
                ["--port", "0"] if role == "scheduler" else ["--no-nanny", "--local-directory", tmp_path]
            )
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", code, *options], cwd=tmp_path)
            )
            stack.callback(process.kill)
            wait_until(lambda: found.exists() and found.read_text().endswith("}"))
            return json.loads(found.read_text())["address"]

        yield start


def test_only_the_workers_that_lack_the_software_are_named(dask):
    address = dask("scheduler")
    require_ready(address)  # a queue may start the workers later
    for prelude in ("pass", WITHOUT_THE_TOOL, ANOTHER_PYTHON):
        dask("worker", prelude)
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(3, timeout=60)
    with pytest.raises(BadInput, match="lacks this machine's software") as refusal:
        require_ready(address)
    python, tool = sorted(line.split(": ", 1)[1] for line in refusal.value.details)
    assert python.startswith("Python: 3.0.1 there")
    assert tool.startswith("prereg-verifier is missing")


def test_a_scheduler_without_the_tool_is_refused(dask):
    with pytest.raises(BadInput, match="the scheduler: prereg-verifier is missing"):
        require_ready(dask("scheduler", WITHOUT_THE_TOOL))


def test_an_address_where_nothing_answers_is_refused():
    with pytest.raises(BadInput, match="No Dask scheduler answers"):
        require_ready("nonsense://127.0.0.1:1")

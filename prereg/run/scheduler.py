"""Trying a Dask cluster before a run starts, so that one which cannot compute costs no signed attempt."""

import importlib
import importlib.util
import json
import subprocess
import sys

from prereg.errors import BadInput

_ENGINE = "sim.engine.cluster"  # what the scheduler and the workers must be able to import
_INSTALL = 'In the clone of prereg-verifier, run `pip install ".[dask]"`'
_PATIENCE = 120  # seconds for the whole probe


def require_ready(address: str) -> None:
    """Refuse unless a scheduler answers, and it and its present workers have this machine's software.

    A cluster with no worker yet is ready: a queue may start them later, and each is checked as it joins.
    """
    if not importlib.util.find_spec("distributed"):
        raise BadInput(f"--scheduler needs Dask. {_INSTALL}.")
    # In a process of its own, which keeps Dask and its logging out of the one that holds the key.
    command = [sys.executable, "-Pm", "prereg.run.scheduler", address]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        raise BadInput(
            f"The Dask cluster at {address} did not answer within {_PATIENCE} seconds. Restart it."
        ) from None
    if answer.returncode:
        raise BadInput(
            f"No Dask scheduler answers at {address}. Start it, or correct the address:",
            answer.stderr.splitlines()[-1:],
        )
    if faults := json.loads(answer.stdout.splitlines()[-1]):
        raise BadInput(
            f"The Dask cluster at {address} lacks this machine's software. {_INSTALL} on each of these, "
            "with the same versions as here, and restart it:",
            faults[:20],
        )


def _faults(address: str) -> list[str]:
    import distributed

    engine = importlib.import_module(_ENGINE)
    wanted = engine.versions()

    def question(versions: dict[str, str]) -> str:
        """As text for ``eval``, since a function of ours could not even be read where the tool is missing."""
        return f"__import__('importlib').import_module({_ENGINE!r}).differences({versions!r})"

    with distributed.Client(address, timeout=10) as client:
        try:  # it only passes work on, so its other packages do not matter
            answers = {
                "the scheduler": client.run_on_scheduler(
                    eval, question({engine.TOOL: wanted[engine.TOOL]}), {}
                )
            }
        except Exception as error:
            answers = {"the scheduler": error}
        workers = client.run(eval, question(wanted), {}, on_error="return")
    answers |= {f"the worker {name}": answer for name, answer in sorted(workers.items())}
    faults = []
    for who, answer in answers.items():
        if isinstance(answer, BaseException):
            faults.append(f"{who}: prereg-verifier is missing, or another version ({answer})")
        else:
            faults += [f"{who}: {difference}" for difference in answer]
    return faults


if __name__ == "__main__":
    print(json.dumps(_faults(sys.argv[1])))

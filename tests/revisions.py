"""Studies of several steps, and revising them."""

import json
import shutil

from studies import outputs, prereg, statement, write

HEAD = 'title = "Coverage"\nseed = "11"\naims = "Is it baised?"\n'


def step(name, *command, inputs=None):
    text = f'\n[[step]]\nname = "{name}"\ncommand = {json.dumps(command or ["python", f"{name}.py"])}\n'
    return text if inputs is None else f"{text}inputs = {json.dumps(inputs)}\n"


def begun(folder, steps, files, expect=0):
    write(folder, {"protocol.toml": HEAD + steps, **files})
    prereg("sign", folder)
    prereg("run", folder, expect=expect)
    return folder


def edit(folder, name, old, new):
    text = (folder / name).read_text()
    assert old in text
    write(folder, {name: text.replace(old, new)})


def last_run(folder):
    return len(list(folder.glob("signatures/run-*.start.json")))


def outcomes(folder):
    return statement(folder, f"run-{last_run(folder):03}.json")["predicate"]["steps"]


def ran(folder):
    """The steps that the last run did not keep."""
    return [one["name"] for one in outcomes(folder) if not one["kept_from"]]


def revised(folder, files=(), expect=0):
    write(folder, dict(files))
    prereg("amend", folder, "-m", "Revised")
    prereg("run", folder, expect=expect)
    return ran(folder)


def assert_as_if_fresh(folder, elsewhere):
    """Against the same files, signed and run in a folder that has no past."""
    shutil.rmtree(elsewhere, ignore_errors=True)
    shutil.copytree(folder, elsewhere, ignore=shutil.ignore_patterns("results", "signatures", ".prereg"))
    prereg("sign", elsewhere)
    prereg("run", elsewhere)
    assert outputs(folder, last_run(folder)) == outputs(elsewhere)
    prereg("verify", folder)

import pytest
from revisions import HEAD, begun, revised, step
from studies import prereg, write

from prereg import protocol
from prereg.errors import BadInput
from prereg.folder import step_inputs
from prereg.run import hiding

LISTS = """\
import glob, pathlib
from prereg import gate
gate.admit(pathlib.Path.cwd())
seen = [name for name in glob.glob("**/*.*", recursive=True) if not name.startswith("sig")]
open("results/tables/seen.csv", "w").write("\\n".join(["name", *sorted(seen)]))
"""


@pytest.mark.slow
def test_a_step_sees_only_its_inputs_in_a_run_a_pilot_and_an_audit(tmp_path):
    steps = step("first") + step("second", inputs=["./data/", "!data/no.py", "results/a.txt"])
    files = {"first.py": "for n in 'ab': open(f'results/{n}.txt', 'w')", "second.py": LISTS}
    study = begun(tmp_path / "study", steps, files | {"data/yes.py": "", "data/no.py": "", "README.md": ""})
    prereg("pilot", study)
    for results in ("results", "results/pilot"):
        seen = (study / results / "tables/seen.csv").read_text().split()[1:]
        assert seen == ["data/yes.py", "protocol.toml", "results/a.txt", "second.py"]
        assert (study / results / "b.txt").exists()
    prereg("audit", study, "--out", tmp_path / "audit")
    assert "second" not in revised(study, {"data/no.py": "1", "other.csv": "1"})
    assert "second" in revised(study, {"data/more.py": ""})


@pytest.mark.parametrize(
    ("steps", "saying"),
    [
        (step("first", inputs=["helper.py", "trial.cvs"]), "did you mean 'trial.csv'"),
        (step("first", inputs=[]), "first.py loads helper.py"),
        (step("first") + step("second", inputs=["helpers.py"]), "did you mean 'helper.py'"),
        (step("first") + step("second", inputs=["../x"]), "matches no file"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, steps, saying):
    files = {"first.py": "import helper", "helper.py": "", "second.py": "", "trial.csv": ""}
    paths = {name: str(write(tmp_path, files) / name) for name in files}
    with pytest.raises(BadInput) as raised:
        step_inputs.require_sound(protocol.parse((HEAD + steps).encode()), paths)
    assert saying in str(raised.value.details)


@pytest.mark.slow
def test_a_missing_output_or_a_hidden_file_is_named_and_costs_no_earlier_step(tmp_path):
    steps = step("first") + step("second", inputs=["results/b.txt"])
    files = {"first.py": "open('results/a.txt', 'w')", "second.py": "open('trial.csv')", "trial.csv": "1"}
    study = write(tmp_path, {"protocol.toml": HEAD + steps, **files})
    prereg("sign", study)
    prereg("run", study, expect=1, saying="did you mean 'results/a.txt'")
    write(study, {"protocol.toml": HEAD + steps.replace("b.txt", "a.txt")})
    prereg("amend", study, "-m", "Inputs", saying="keep first")
    prereg("run", study, expect=1, saying="It cannot see trial.csv")


def test_a_hidden_file_is_not_put_back_through_a_link(tmp_path):
    folder = write(tmp_path / "study", {"data/x": "1"})
    (tmp_path / "elsewhere").mkdir()
    with hiding.only_inputs(folder, protocol.Step(name="a", command=("sh",), inputs=())):
        (folder / "data").rmdir()
        (folder / "data").symlink_to(tmp_path / "elsewhere")
    assert not list((tmp_path / "elsewhere").iterdir())

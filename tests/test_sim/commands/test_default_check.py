"""The check on failures that `prereg init` writes."""

import hashlib

import pytest
from studies import write

from prereg import protocol
from prereg.tables import Tables, path_of
from prereg.tables.checks import Assessment
from prereg.tables.reading import Cell
from sim.starting.new_study import start

DIFFERENCES = "condition,method,reference,measure,value,mcse\n" + "".join(
    f"{condition},{method},a,bias,0.1,0.01\n" for condition in "xy" for method in "bc"
)


def assessed(folder, failing, **further):
    start(folder, "python", None)
    texts = {
        "failures": f"condition,method,attempted,failed\nx,{failing},10,3\n",
        "performance": "condition,method,value,lower,upper\n",
    }
    files = {path_of(name): text for name, text in (texts | further).items()}
    write(folder, files)
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    plan = protocol.parse((folder / protocol.FILE).read_bytes())
    return Assessment(plan, Tables({name: folder / name for name in files}, digests))


@pytest.mark.parametrize(("failing", "marks"), [("b", [[1], [], [], []]), ("a", [[1], [1], [], []])])
def test_a_difference_is_marked_if_its_method_or_its_reference_fails(tmp_path, failing, marks):
    found = assessed(tmp_path, failing, differences=DIFFERENCES)
    assert [found.marks(Cell(found.tables["differences"], row, "value")) for row in range(4)] == marks


def test_a_study_without_differences_is_still_checked(tmp_path):
    found = assessed(tmp_path, "a")
    assert found.extent(found.outcomes[0]) == "Fails in 1 of 1 (a)."

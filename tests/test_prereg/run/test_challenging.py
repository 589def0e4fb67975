"""Any study can promise a sealed file of any kind."""

import pytest
from studies import make, new_key, prereg, write

from prereg.evidence.challenge import parts

SCRIPT = "import os, shutil; shutil.copy(os.environ['PREREG_CHALLENGE'], 'seen')"


@pytest.mark.parametrize("content", [b"n,skew\n20,1.5\n", bytes(range(256))], ids=["text", "binary"])
def test_a_step_gets_the_bytes_that_were_sealed(tmp_path, content):
    key, file = tmp_path / "challenger", write(tmp_path, {"cases.dat": content}) / "cases.dat"
    challenger = new_key(key)
    sealed = prereg("challenge", "seal", file, "--key", key, saying="not checked")
    study = make(tmp_path / "study", "\n".join(sealed.stdout.splitlines()[-2:]), SCRIPT)
    prereg("sign", study)
    prereg("challenge", "reveal", file, study, "--key", key)
    prereg("run", study, "--challenge", tmp_path / "cases.reveal.json")
    assert (study / "results/seen").read_bytes() == content
    prereg("verify", study, "--challenger", challenger, saying="yes  Blind challenge")

    prereg("amend", write(study, {"study.py": SCRIPT + "  # tuned"}), "-m", "Tune")
    prereg("challenge", "reveal", file, study, "--key", key, expect=1, saying="cannot be blind for another")


@pytest.mark.parametrize(
    ("first", "second", "is_known"),
    [
        (b"[case.a]\nn = 1\nm = 2", b"[other.b]  # new\nm = 2\nn = 1\n[other.c]\nn = 3", True),
        (b"[[case]]\nn = 1", b"[[case]]\nn = 2\n[[case]]\nn = 1", True),
        (b"n = 1", b"# new\nn=1", True),
        (b"[case.a]\nn = 1", b"[case.a]\nn = 2", False),
        (b"[options]\nlevel = 0.9\n[case.a]\nn = 1", b"[options]\nlevel = 0.9\n[case.a]\nn = 2", False),
        (b"n = 1\n[case.empty]", b"n = 2\n[case.empty]", False),
    ],
)
def test_a_table_is_known_again_by_its_values(first, second, is_known):
    assert bool(parts(first) & parts(second)) == is_known

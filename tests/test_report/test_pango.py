"""Finding Pango outside the system's search path, in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

from report import pango

# Hides the system's libraries from cffi, unless they are asked for by path.
HIDDEN = """
import cffi, platform, sys
from pathlib import Path
from report import pango
usual = cffi.FFI.dlopen
def by_path(ffi, name, flags=0):
    if "/" not in name:
        raise OSError(name)
    return usual(ffi, name, flags)
cffi.FFI.dlopen = by_path
prefix, nowhere = Path(sys.argv[1]), Path(sys.argv[1], "nowhere")
pango._own_prefix, pango._MAC_PREFIXES, sys.base_prefix = lambda: nowhere, (), str(nowhere)
assert pango.main(["--check"]) == 1
{arrange}
assert pango.typesetter().HTML(string="text").write_pdf().startswith(b"%PDF")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="finds the libraries through /proc")
@pytest.mark.parametrize(
    "arrange",
    [
        "pango._own_prefix = lambda: prefix; assert pango.main(['--check']) == 1; (prefix / 'complete').touch()",
        "pango._MAC_PREFIXES, platform.system = (nowhere, prefix), lambda: 'Darwin'",
    ],
    ids=["our own copy, once complete", "Homebrew"],
)
def test_pango_is_found_with_no_variable_set(tmp_path, arrange):
    pango.typesetter()
    loaded = next(line for line in Path("/proc/self/maps").read_text().splitlines() if "libpangoft2" in line)
    (tmp_path / "lib").symlink_to(Path(loaded.split(maxsplit=5)[5]).parent)
    subprocess.run([sys.executable, "-c", HIDDEN.format(arrange=arrange), tmp_path], check=True)


def test_a_failed_installation_names_its_cause_and_is_not_used(tmp_path, monkeypatch):
    class Offline:
        class VirtualPackage:
            detect = list

        @staticmethod
        async def solve(*arguments, **options):
            raise RuntimeError("no route")

    monkeypatch.setitem(sys.modules, "rattler", Offline)
    monkeypatch.setattr(pango, "_own_prefix", lambda: tmp_path / "pango")
    with pytest.raises(pango.PreregError, match=r"could not be installed.*\n  no route"):
        pango.install()
    assert next(pango._folders()) is None

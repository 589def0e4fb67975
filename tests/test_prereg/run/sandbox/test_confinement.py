"""Each Linux mechanism, against this test's own files, listeners and processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from studies import write

from prereg.errors import BadInput
from prereg.run import workspace
from prereg.run.sandbox import mechanisms, software
from prereg.run.sandbox.launcher import Sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's mechanisms")
BUBBLEWRAP, LANDLOCK = mechanisms.BUBBLEWRAP, mechanisms.LANDLOCK
OLD_LANDLOCK = "the Landlock of Linux 6.8"


@contextmanager
def confined(mechanism, root):
    if (fault := mechanisms.fault_of(mechanism)) and not os.environ.get("CI"):
        pytest.skip(fault)
    with (
        workspace.fresh(root, {}, {}) as space,
        closing(Sandbox(mechanism.name, space.scratch, root)) as sandbox,
    ):
        yield replace(space, launcher=sandbox)


@pytest.fixture(params=[BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK], ids=["bubblewrap", "landlock", "old landlock"])
def space(request, tmp_path, monkeypatch):
    write(tmp_path, {"home/secret": "private", "study/results/table.csv": "signed"})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AUDITORS_TOKEN", "private")
    with confined(BUBBLEWRAP if request.param == BUBBLEWRAP else LANDLOCK, tmp_path / "study") as space:
        if request.param == OLD_LANDLOCK:
            space.launcher.landlock_version = 4
        yield space


def run(space, code, *arguments, program=(sys.executable, "-Sc"), seconds=120, **variables):
    """As a step starts: in the study's folder."""
    command = ["sh", "-c", 'cd "$PREREG_FOLDER" && exec "$@"', "sh", *program, code, *map(str, arguments)]
    status, printed = space.launcher.run(command, space.environment() | variables, seconds)
    return status, printed.decode()


ATTEMPTS = """
import json, os, resource, socket as s, sys
tmp, checkout, tcp, udp, pid, earlier = sys.argv[1:]
def connect(family, address): s.socket(family).connect(address)
attempts = {
    "read home": lambda: open(f"{tmp}/home/secret").read(),
    "list home": lambda: os.listdir(f"{tmp}/home"),
    "write home": lambda: open(f"{tmp}/home/secret", "r+"),
    "truncate": lambda: os.truncate(f"{tmp}/home/secret", 0),
    "chmod": lambda: os.chmod(f"{tmp}/home/secret", 0o777),
    "chmod by a link": lambda: (os.symlink(f"{tmp}/home/secret", os.path.expanduser("~/l")), os.chmod(os.path.expanduser("~/l"), 0o777)),
    "hard link": lambda: os.link(f"{tmp}/home/secret", "linked"),
    "signed results": lambda: open(f"{tmp}/study/results/table.csv"),
    "an earlier replay": lambda: open(f"{os.path.dirname(os.getcwd())}/{earlier}/rows"),
    "checkout": lambda: open(f"{checkout}/pyproject.toml"),
    "write a library": lambda: open(f"{tmp}/library/module.py", "r+"),
    "variable": lambda: os.environ["AUDITORS_TOKEN"],
    "variables of a process": lambda: open(f"/proc/{pid}/environ").read(),
    "files of a process": lambda: open(f"/proc/{pid}/cwd/secret"),
    "signal": lambda: os.kill(int(pid), 15),
    "signal a group": lambda: os.killpg(int(pid), 15),
    "limit a process": lambda: resource.prlimit(int(pid), resource.RLIMIT_CORE, (0, 0)),
    "tcp": lambda: connect(s.AF_INET, ("127.0.0.1", int(tcp))),
    "local socket": lambda: connect(s.AF_UNIX, f"{tmp}/agent"),
    "local datagram": lambda: s.socketpair(type=s.SOCK_DGRAM)[0].sendto(b"x", f"{tmp}/log"),
    "abstract socket": lambda: connect(s.AF_UNIX, f"\\0{tmp}"),
    "udp": lambda: s.socket(type=s.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(udp))),
    "terminal": lambda: open("/dev/tty"),
    "read a library": lambda: open(f"{tmp}/library/module.py"),
    "its own folder": lambda: (open("made", "w"), os.chmod("made", 0o700), os.kill(os.getpid(), 0)),
}
def succeeds(attempt):
    try: attempt()
    except (OSError, KeyError): return False
    return True
print(json.dumps([name for name, attempt in attempts.items() if succeeds(attempt)]))
"""


def listener(family, kind, address):
    one = socket.socket(family, kind)
    one.bind(address)
    if kind == socket.SOCK_STREAM:
        one.listen()
    one.setblocking(False)
    return one


def test_confined_code_reaches_only_its_folder_and_libraries(space, tmp_path):
    write(tmp_path, {"library/module.py": ""})
    write(space.scratch, {"first/rows": "signed"})
    space.launcher.show([str(tmp_path / "library")])
    with (
        listener(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)) as tcp,
        listener(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)) as udp,
        listener(socket.AF_UNIX, socket.SOCK_STREAM, f"{tmp_path}/agent"),
        listener(socket.AF_UNIX, socket.SOCK_DGRAM, f"{tmp_path}/log"),
        listener(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{tmp_path}"),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path / "home", process_group=0) as other,
    ):
        ports = tcp.getsockname()[1], udp.getsockname()[1]
        status, printed = run(
            space, ATTEMPTS, tmp_path, Path(__file__).parents[4], *ports, other.pid, "first"
        )
        assert status == 0, printed
        # A datagram can be sent on a private network, where it reaches no one.
        assert set(json.loads(printed)) - {"udp"} == {"read a library", "its own folder"}
        with pytest.raises(BlockingIOError):
            udp.recv(1)
        assert other.poll() is None
    assert (space.folder / "made").stat().st_mode & 0o777 == 0o700


def test_what_is_left_is_safe_to_read(space, tmp_path):
    (space.scratch / "progress").touch()
    (space.scratch / "replay").mkdir()
    os.mkfifo(space.scratch / "replay/requests")
    script = f"""
    echo 1 > plain; ln -s plain near; ln -s ../plain results/up; mkfifo pipe
    ln -s {tmp_path}/home/secret out; ln -s ../../.. above; ln -s . here; ln -s here/../../x twisted
    ln -s {tmp_path}/home/secret ~/hidden; ln -s ~/hidden indirect
    mkdir shut; ln -s {tmp_path}/home shut/out; chmod 100 shut
    rm "$PREREG_PROGRESS"; mkfifo "$PREREG_PROGRESS"; mkdir ../held
    ln -s ../first/rows earlier; ln -s study/plain ../next.progress
    """
    told = {"PREREG_PROGRESS": f"{space.scratch}/progress", "PREREG_REPLAY": f"{space.scratch}/replay"}
    status, printed = run(space, script, program=("sh", "-c"), **told)
    assert status
    assert "Sandbox: it left a link that leads out" in printed
    left = {str(path.relative_to(space.folder)) for path in space.folder.rglob("*")}
    assert left == {"plain", "near", "here", "shut", "results", "results/up", "results/tables"}
    assert (space.scratch / "progress").is_file()
    assert (space.scratch / "replay/requests").is_fifo()
    assert not (space.scratch / workspace.HELD).exists()
    assert not (space.scratch / "next.progress").exists()


def test_a_link_left_in_the_private_tmp_misleads_no_later_command(space, tmp_path):
    write(tmp_path, {"library/module.py": ""})
    assert run(space, "pass")[0] == 0
    planted = space.scratch / "sandbox/system" / tmp_path.parts[2]
    planted.symlink_to(f"/oldroot{tmp_path}/home")
    space.launcher.show([str(tmp_path / "library")])
    assert run(space, f"open('{tmp_path}/library/module.py')")[0] == 0
    assert os.listdir(tmp_path / "home") == ["secret"]


@pytest.mark.parametrize("ending", ["exit 0", "sleep 600"])
def test_no_process_outlives_a_command(space, ending):
    mark = f"600.{os.getpid()}"
    script = f"(setsid sh -c 'touch began; exec sleep {mark}' &); until [ -e began ]; do sleep 0.01; done; {ending}"
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as guard,
        open(os.devnull, "wb") as log,
    ):
        keeper = space.launcher.start(["sh", "-c", script], space.folder, space.environment(), log, guard.pid)
        if ending != "exit 0":
            while keeper.poll() is None and not (space.folder / "began").exists():
                time.sleep(0.01)
            os.killpg(guard.pid, 9)
        assert keeper.wait() == (0 if ending == "exit 0" else 137)
    assert not [
        one for one in psutil.process_iter(["cmdline"]) if mark in " ".join(one.info["cmdline"] or ())
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "code", "cause"),
    [
        ({"memory": 50 << 20}, "x = b'x' * (100 << 20)", "more than 50 MB of memory"),
        ({"processes": 5}, "os.fork(); os.fork(); os.fork()", "more than 5 processes"),
        (
            {"disk": 20 << 20},
            "for i in range(20): open(str(i), 'wb').write(os.urandom(10 << 20))",
            "disk space",
        ),
    ],
)
def test_a_command_that_passes_a_limit_is_stopped(space, limit, code, cause):
    space.launcher.limits = replace(space.launcher.limits, **limit)
    status, printed = run(space, f"import os, time\n{code}\ntime.sleep(60)")
    assert status
    assert cause in printed.splitlines()[-1]


HONEST_PYTHON = """
import ctypes, locale, multiprocessing, os, shutil, subprocess, tempfile, time, zoneinfo
import matplotlib.pyplot, numba, prereg, sim
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
assert numba.njit(lambda x: x + 1)(1) == 2
matplotlib.pyplot.title("A title"); matplotlib.pyplot.savefig("figure.png")
open("a.c", "w").write("int main(void) { return 7; }")
assert subprocess.run("gcc a.c -o a && ./a > /dev/stdout", shell=True).returncode == 7
os.rename(tempfile.mkstemp()[1], "moved"); shutil.copy2("a", "b"); shutil.copytree("results", "copied")
assert time.localtime(1e9).tm_hour == 10 and zoneinfo.ZoneInfo("Europe/Berlin")
assert locale.setlocale(locale.LC_ALL, "C.UTF-8")
"""
HONEST_R = """
stopifnot(identical(parallel::mclapply(1:2, function(i) i * 2L, mc.cores = 2), list(2L, 4L)))
stopifnot(format(as.POSIXct(1e9, origin = "1970-01-01"), "%H") == "10")
pdf("figure.pdf"); plot(1); dev.off()
if (nzchar(Sys.getenv("CLUSTER"))) {
  cluster <- parallel::makeCluster(2)
  stopifnot(unlist(parallel::clusterApply(cluster, 1:2, sqrt)) == sqrt(1:2))
  parallel::stopCluster(cluster)
}
"""


def need_r():
    if not shutil.which("Rscript") and not os.environ.get("CI"):
        pytest.skip("R is not installed")


@pytest.mark.slow
def test_honest_python_works(space):
    status, printed = run(space, HONEST_PYTHON, program=(sys.executable, "-c"), TZ="Asia/Tokyo")
    assert status == 0, printed


@pytest.mark.slow
def test_honest_r_works(space):
    need_r()
    (space.folder / "study.R").write_text(HONEST_R)
    cluster = "yes" if space.launcher.mechanism == BUBBLEWRAP.name else ""
    status, printed = run(space, "study.R", program=("Rscript",), TZ="Asia/Tokyo", CLUSTER=cluster)
    assert status == 0, printed


def test_without_a_mechanism_the_audit_is_refused(monkeypatch):
    monkeypatch.setattr(mechanisms, "CANDIDATES", (mechanisms.SEATBELT,))
    with pytest.raises(BadInput, match=r"(?s)--no-sandbox.*seatbelt: .*sandbox-exec"):
        mechanisms.choose()


def test_only_installed_packages_of_a_named_r_library_are_shown(tmp_path):
    write(
        tmp_path,
        {
            "mixed/one/Meta/package.rds": "",
            "mixed/notes": "",
            "keys/id": "",
            "cache/x/two/Meta/package.rds": "",
        },
    )
    (tmp_path / "4.2").mkdir()
    (tmp_path / "4.2/two").symlink_to(tmp_path / "cache/x/two")
    named = software.of_r({"R_LIBS": f"{tmp_path}/mixed:{tmp_path}/keys", "R_LIBS_USER": f"{tmp_path}/%v"})
    shown = [path for path in software.view(named, [])[0] if path.startswith(str(tmp_path))]
    assert shown == [f"{tmp_path}/{name}" for name in ("4.2", "cache/x/two", "mixed/one")]


def test_the_library_of_renv_can_be_listed_unless_it_holds_other_files(tmp_path):
    write(tmp_path, {"library/linux/R-4.5/x86/one/Meta/package.rds": ""})
    variables = {"RENV_PATHS_LIBRARY": f"{tmp_path}/library"}
    assert f"{tmp_path}/library" in software.of_r(variables)
    write(tmp_path, {"library/linux/notes": ""})
    assert (
        min(path for path in software.of_r(variables) if str(tmp_path) in path)
        == f"{tmp_path}/library/linux/R-4.5"
    )


def test_a_folder_that_holds_the_home_folder_is_never_shown(tmp_path):
    write(tmp_path, {"home/lib/x": ""})
    paths = [str(tmp_path), f"{tmp_path}/home", f"{tmp_path}/home/lib", "/"]
    assert software.view(paths, [f"{tmp_path}/home"]) == ([f"{tmp_path}/home/lib"], {})

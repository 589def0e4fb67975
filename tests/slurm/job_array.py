"""The manual's job script under a real Slurm, whose daemons are started here, on loopback.

`make test-slurm` runs this. Its name keeps it out of `make test`.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from studies import CHECKOUT, PREREG, PROTOCOL, outputs, prereg, wait_until, write

from prereg.folder import store

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthType=auth/munge
AuthInfo=socket={home}/munge.sock
SlurmUser=root
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=p Nodes=n1 Default=YES State=UP
"""
STUDY = """
from sim import simulate

simulate(
    conditions={"n": [5, 20]},
    generate=lambda rng, n: rng.normal(size=n),
    methods={"mean": lambda data: (data.mean(), data.std(ddof=1) / len(data) ** 0.5)},
    truth=0,
)
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout.strip()


def queue_is_empty():
    answer = subprocess.run(["squeue", "--noheader"], capture_output=True, timeout=30, check=True)
    return not answer.stdout


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def loopback_host():
    """The daemons listen at the address of the host's name. If that is not loopback, they get a name that is."""
    with suppress(OSError):
        if socket.gethostbyname(socket.gethostname()) == "127.0.0.1":
            return socket.gethostname().partition(".")[0], []
    return "localhost", ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]


def stop(daemon):
    daemon.terminate()
    with suppress(subprocess.TimeoutExpired):
        daemon.wait(5)
    daemon.kill()
    daemon.wait()


def cancel_jobs():
    ask("scancel", "--partition=p")
    wait_until(queue_is_empty, 15)


@pytest.fixture
def slurm(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH", "SQUEUE", "SCANCEL"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(PREREG).parent}:{os.environ['PATH']}:/usr/sbin")
    missing = [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name)]
    assert not missing, "Install Debian's slurmctld, slurmd, slurm-client and munge."
    assert os.geteuid() == 0, "Slurm's daemons need root."

    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))  # short, for sockets
        host, renaming = loopback_host()
        write(home, {"slurm.conf": CONFIGURATION.format(host=host, home=home, ports=free_ports())})
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        for name in ("state", "spool"):
            (home / name).mkdir()
        subprocess.run(["mungekey", "--create", f"--keyfile={home}/key"], check=True)

        def start(*command):  # what it prints is shown if the test fails
            daemon = subprocess.Popen([*renaming, *command], stdin=subprocess.DEVNULL, cwd=home)
            stack.callback(stop, daemon)
            return daemon

        files = (f"--{name}-file={home}/munge.{name}" for name in ("pid", "log", "seed"))
        start("munged", "-F", "--force", f"--key-file={home}/key", f"--socket={home}/munge.sock", *files)
        wait_until((home / "munge.sock").exists, 15)
        daemons = start("slurmctld", "-D"), start("slurmd", "-D", "-N", "n1")
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", 30)
        stack.callback(cancel_jobs)
        sockets = [one for daemon in daemons for one in psutil.Process(daemon.pid).net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        yield


def test_the_manuals_job_array_makes_one_attempt_with_the_bytes_of_a_local_run(slurm, tmp_path):
    files = {"protocol.toml": "replications = 200\n" + PROTOCOL, "study.py": STUDY}
    local, study = write(tmp_path / "local", files), write(tmp_path / "my-study", files)
    prereg("sign", local)
    prereg("run", local)
    prereg("sign", study)

    script, submission, *_ = re.findall(r"(?s)```sh\n(.*?)```", (CHECKOUT / "docs/cluster.md").read_text())
    write(tmp_path, {"shard.sbatch": script})
    subprocess.run(["bash", "-ec", submission.replace("shards=100", "shards=4")], cwd=tmp_path, check=True)
    wait_until(queue_is_empty, 60)

    said = [path.read_text() for path in tmp_path.glob("shard-*.out")]
    assert ["50 chunks computed, and 0 found" in text for text in said] == [True] * 4, said
    assert "Run 1 is complete" in (tmp_path / "finish.out").read_text()
    (attempt,) = store.load(study).attempts
    circumstances = attempt.start.predicate.circumstances
    assert (circumstances.on_a_cluster, circumstances.jobs) == (True, 1)
    assert outputs(study) == outputs(local)
    prereg("verify", study)

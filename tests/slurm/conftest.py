"""`tox -e slurm`: a real one-node Slurm on loopback, with its own key, ports and folders."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.runner.processes import wait_for

CONFIGURATION = """
ClusterName=fsbench
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
KillWait=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=main Nodes=node Default=YES State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answer(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


@pytest.fixture(scope="session", autouse=True)
def cluster():
    if missing := [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name)]:
        pytest.fail(f"Not on the PATH: {', '.join(missing)}. On Debian: apt-get install slurmctld slurmd munge")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # A socket's path must be short.
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        facts = {"host": socket.gethostname().split(".")[0], "user": getpass.getuser(), "folder": folder}
        (folder / "slurm.conf").write_text(CONFIGURATION.format(ports=[free_port(), free_port()], **facts))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def serve(*command):
            service = subprocess.Popen(command)
            stack.callback(service.wait)
            stack.callback(service.terminate)
            return service

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        services = [serve("munged", "--foreground", f"--socket={folder}/munge.socket", *files)]
        wait_for(lambda: (folder / "munge.socket").exists() or services[0].poll() is not None)
        services += [serve("slurmctld", "-D"), serve("slurmd", "-D", "-N", "node")]

        def is_up():
            assert all(service.poll() is None for service in services)
            return answer("sinfo", "--noheader", "--format=%T") == "idle"

        wait_for(is_up, pause=0.5)
        yield
        answer("scancel", "--user", facts["user"])
        wait_for(lambda: not answer("squeue", "--noheader"), pause=0.5)

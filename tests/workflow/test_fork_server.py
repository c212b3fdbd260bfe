import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from storian.workflow import fork_server
from storian.workflow.fork_server import ENABLE_VARIABLE, OWNER_VARIABLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs fork only on Linux")

OWNER_PROGRAM = f"""
import os
from storian.workflow.fork_server import enable_forking
enable_forking()
print(os.environ.get("{OWNER_VARIABLE}", ""), flush=True)
input()
"""
# Arguments: the job's source code, then the modules to preload.
CLIENT_PROGRAM = """
import functools, sys
from storian.workflow import fork_server
fork_server.start_server(sys.argv[2:])
fork_server.exec_in_fork(functools.partial(exec, "import json, os, signal, sys, time\\n" + sys.argv[1], {}))
print("not forked")
"""
PRINT_PROCESS_ID = "print(os.getpid(), flush=True)"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def owner(monkeypatch):
    """The process that stands for Snakemake."""
    monkeypatch.delenv(ENABLE_VARIABLE, raising=False)
    with subprocess.Popen([sys.executable, "-c", OWNER_PROGRAM], **PIPES) as process:
        monkeypatch.setenv(OWNER_VARIABLE, process.stdout.readline().strip())
        yield process
        process.kill()


def start_client(job_source, *modules, cwd=None, **variables):
    command = [sys.executable, "-c", CLIENT_PROGRAM, job_source, *modules]
    return subprocess.Popen(command, cwd=cwd, env=os.environ | variables, **PIPES)


def run_client(*arguments, **options):
    client = start_client(*arguments, **options)
    stdout, stderr = client.communicate("input line\n", timeout=60)
    return client.returncode, stdout, stderr


def wait_until_exited(process, timeout=20):
    deadline = time.monotonic() + timeout
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_job_uses_the_clients_streams_and_runs_exit_handlers(owner):
    job_source = "import atexit; atexit.register(print, 'exiting'); print(input()); print('error', file=sys.stderr)"
    assert run_client(job_source) == (0, "input line\nexiting\n", "error\n")


@pytest.mark.parametrize(
    ("job_source", "expected_status"),
    [("sys.exit(3)", 3), ("1 / 0", 1), ("signal.raise_signal(9)", -9), ("signal.raise_signal(15)", -15)],
)
def test_client_exits_with_the_jobs_status(owner, job_source, expected_status):
    status, _, stderr = run_client(job_source)
    assert status == expected_status
    assert ("ZeroDivisionError" in stderr) == (job_source == "1 / 0")


def test_jobs_share_a_server_only_if_environment_and_directory_are_equal(owner, tmp_path):
    (tmp_path / "preloaded.py").write_text("import os\nSERVER_ID, THREADS = os.getpid(), os.environ['OMP_NUM_THREADS']")
    job_source = (
        "module = sys.modules['preloaded']\n"
        "print(json.dumps([module.SERVER_ID, module.THREADS, os.getcwd(), dict(os.environ)]))\n"
        "module.THREADS = os.environ['CUDA_VISIBLE_DEVICES'] = 'changed by a job'"
    )
    server_ids = []
    for threads, directory in [("1", Path.cwd()), ("1", Path.cwd()), ("2", Path.cwd()), ("1", tmp_path)]:
        variables = {"OMP_NUM_THREADS": threads, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        variables["LC_ALL"] = "C.UTF-8"  # else Python adds LC_CTYPE
        server_id, *values = json.loads(run_client(job_source, "preloaded", cwd=directory, **variables)[1])
        assert values == [threads, str(directory), os.environ | variables]
        server_ids.append(server_id)
    assert server_ids[0] == server_ids[1] and len(set(server_ids)) == 3


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_reaches_the_job_and_the_client_waits_for_it(owner, signal_number):
    handler = "lambda number, frame: (time.sleep(0.1), sys.exit(100 + number))"
    client = start_client(f"signal.signal({signal_number:d}, {handler}); {PRINT_PROCESS_ID}; time.sleep(60)")
    client.stdout.readline()
    client.send_signal(signal_number)
    client.communicate(timeout=20)
    assert client.returncode == 100 + signal_number


def test_job_dies_with_its_client(owner):
    with start_client(f"{PRINT_PROCESS_ID}; time.sleep(60)") as client:
        job = psutil.Process(int(client.stdout.readline()))
        client.kill()
        wait_until_exited(job)


def test_server_exits_when_its_owner_is_killed_and_a_running_job_finishes(owner):
    client = start_client(f"{PRINT_PROCESS_ID}; sys.exit(int(input()))")
    server = psutil.Process(int(client.stdout.readline())).parent().parent()
    assert server.pid != client.pid and "storian.workflow.fork_server" in server.cmdline()
    owner.kill()
    wait_until_exited(server)
    client.communicate("7\n", timeout=20)
    assert client.returncode == 7


@pytest.mark.parametrize(
    "module_source",
    ["raise ImportError", "import threading, time\nthreading.Thread(target=time.sleep, args=[60]).start()"],
    ids=["import fails", "import starts a thread"],
)
def test_unsafe_server_forks_no_job_and_is_started_only_once(owner, tmp_path, module_source):
    (tmp_path / "preloaded.py").write_text(f"open('imports.txt', 'a').write('x')\n{module_source}")
    python_path = os.pathsep.join([str(tmp_path), *sys.path])
    for _ in range(2):
        assert run_client("print('forked')", "preloaded", PYTHONPATH=python_path) == (0, "not forked\n", "")
    assert Path("imports.txt").read_text() == "x"


def test_peer_with_another_user_id_is_rejected(monkeypatch):
    connection, peer = socket.socketpair()
    with connection, peer:
        assert fork_server._is_same_user(connection)
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert not fork_server._is_same_user(connection)


def test_forking_can_be_disabled(monkeypatch):
    monkeypatch.setenv(ENABLE_VARIABLE, "0")
    assert (
        subprocess.run([sys.executable, "-c", OWNER_PROGRAM], input="\n", capture_output=True, text=True).stdout == "\n"
    )

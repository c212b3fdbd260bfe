"""Run a local job in a fork of a process that has already imported torch, which saves about five seconds per job.

The process that Snakemake starts is the client. It sends its standard streams and a function call to the server,
relays signals, and exits with the job's status. For each client the server forks a supervisor, which forks the job.

Libraries read their thread counts from the environment on import. There is therefore one server for each environment
and working directory, and a job inherits exactly what it would have had as a new process.
"""

import gc
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from storian.utils.hashing import compute_digest

ENABLE_VARIABLE = "STORIAN_FORK_JOBS"
OWNER_VARIABLE = "STORIAN_FORK_OWNER"  # the name of the socket that Snakemake holds open while it runs
RELAYED_SIGNALS = {signal.SIGINT, signal.SIGTERM}
STANDARD_STREAMS = (0, 1, 2)
# While the server imports: `torch.cuda.is_available` must not initialize CUDA, nor Arrow start its allocator's thread.
IMPORT_ENVIRONMENT = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
THREAD_EXIT_TIMEOUT_SECONDS = 1
STARTED_MESSAGE = b"S"

_owner_sockets: list[socket.socket] = []  # open until the process ends


def enable_forking() -> None:
    """Let this process's descendants start servers, which exit when it does. Only Linux forks torch safely."""
    if sys.platform == "linux" and os.environ.get(ENABLE_VARIABLE, "").strip() != "0":
        name = f"storian-{uuid.uuid4().hex}"
        with suppress(OSError):
            _owner_sockets.append(_listen(name))
            os.environ[OWNER_VARIABLE] = name


def is_forking_enabled() -> bool:
    return OWNER_VARIABLE in os.environ


def start_server(modules: Sequence[str]) -> None:
    """Start the server for this environment, unless it exists. Clients can connect while it imports `modules`."""
    with suppress(OSError), _listen(_get_server_name()) as listener:  # only one process can bind the name
        command = [sys.executable, "-P", "-m", __name__, *modules]
        subprocess.Popen(command, stdin=listener.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def exec_in_fork(function: Callable[[], None]) -> None:
    """Call the picklable `function` in a fork of the server, and exit with its status.

    Return only if `function` was not started, because there is no server or the server cannot fork safely.
    """
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(f"\0{_get_server_name()}")
            if not _is_same_user(connection):
                return
            socket.send_fds(connection, [b"\0"], STANDARD_STREAMS)
            connection.sendall(pickle.dumps(function))
            if connection.recv(1) != STARTED_MESSAGE:
                return
        except OSError:
            return
        _exit_with_status(_relay_signals_until_exit(connection))


def _get_server_name() -> str:
    return f"{os.environ[OWNER_VARIABLE]}-{compute_digest(sys.executable, str(Path.cwd()), dict(os.environ))}"


def _listen(name: str) -> socket.socket:
    """Bind `name` in Linux's abstract namespace, which leaves no file behind after `kill -9`."""
    return socket.create_server(f"\0{name}", family=socket.AF_UNIX)


def _is_same_user(connection: socket.socket) -> bool:
    """An abstract socket has no file permissions, so each end checks the other's user id."""
    credentials = struct.Struct("iII")
    _, user_id, _ = credentials.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
    return bool(user_id == os.geteuid())


def _relay_signals_until_exit(connection: socket.socket) -> int:
    """Return the job's exit status, which is negative if a signal killed it."""

    def relay_signal(signal_number: int, frame: Any) -> None:
        with suppress(OSError):
            connection.send(bytes([signal_number]))

    for signal_number in RELAYED_SIGNALS:
        signal.signal(signal_number, relay_signal)
    with suppress(OSError, ValueError):
        return int(connection.recv(16))
    return -signal.SIGKILL  # the supervisor was killed


def _exit_with_status(status: int) -> NoReturn:
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    raise SystemExit(status)


def _preload_modules(modules: Sequence[str]) -> bool:
    """Import `modules`, and return whether that succeeded. If not, a plain job reports the error where it matters."""
    added_variables = {name: value for name, value in IMPORT_ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added_variables)
    gc.disable()
    try:
        for module in modules:
            import_module(module)
    except Exception:
        return False
    gc.freeze()
    gc.enable()
    for name in added_variables:
        del os.environ[name]
    return True


def _is_single_threaded() -> bool:
    """CUDA and OpenMP start threads when they initialize. A fork would inherit their state without those threads."""
    if not (process_id := os.fork()):  # OpenBLAS starts its threads on import, and joins them before the first fork
        os._exit(0)
    os.waitpid(process_id, 0)
    deadline = time.monotonic() + THREAD_EXIT_TIMEOUT_SECONDS
    while len(list(Path("/proc/self/task").iterdir())) > 1:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _accept_client(listener: socket.socket, owner: socket.socket, can_fork: bool) -> socket.socket:
    """Fork for each client, and return its connection in the child. The parent exits when `owner` is closed.

    A server that cannot fork stays and disconnects each client, so that no later job waits for another server.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    while owner not in select.select([listener, owner], [], [])[0]:
        connection, _ = listener.accept()
        if can_fork and _is_same_user(connection) and not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()
    os._exit(0)


def _fork_job(connection: socket.socket) -> Callable[[], None]:
    """Return the client's function in a child process. The parent supervises it, reports its status and exits."""
    signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED_SIGNALS)
    _, descriptors, _, _ = socket.recv_fds(connection, 1, len(STANDARD_STREAMS))
    with connection.makefile("rb") as file:
        function: Callable[[], None] = pickle.load(file)
    connection.sendall(STARTED_MESSAGE)
    if not (process_id := os.fork()):
        for descriptor, stream in zip(descriptors, STANDARD_STREAMS, strict=True):
            os.dup2(descriptor, stream)
            os.close(descriptor)
        sys.stdout.reconfigure(line_buffering=sys.stdout.isatty())  # type: ignore[union-attr]
        signal.pthread_sigmask(signal.SIG_UNBLOCK, RELAYED_SIGNALS)
        return function

    def deliver_signals() -> None:
        with suppress(OSError):
            while message := connection.recv(1):
                os.kill(process_id, message[0])
        os.kill(process_id, signal.SIGKILL)  # the client has died

    threading.Thread(target=deliver_signals, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    with suppress(OSError):
        connection.sendall(str(status).encode())
    os._exit(0)


def run_server(modules: Sequence[str]) -> None:
    """Serve the listening socket on standard input. Return only in a job's process, after the job."""
    with socket.socket(fileno=os.dup(0)) as listener, socket.socket(socket.AF_UNIX) as owner:
        os.dup2(1, 0)
        owner.connect(f"\0{os.environ[OWNER_VARIABLE]}")  # never accepted: it becomes readable when the owner exits
        connection = _accept_client(listener, owner, can_fork=_preload_modules(modules) and _is_single_threaded())
    _fork_job(connection)()


if __name__ == "__main__":
    run_server(sys.argv[1:])

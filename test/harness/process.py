"""Running commands as the right user, in the foreground or the background, and polling."""

import functools
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar, Union

REPOSITORY = Path(__file__).resolve().parents[2]

Command = Sequence[Union[str, Path]]
T = TypeVar("T")


class CommandFailed(RuntimeError):
    """A command exited with an error; the message holds its output."""


def run(command: Command, check: bool = True,
        **options: Any) -> "subprocess.CompletedProcess[str]":
    """Runs a command to its end, capturing its output."""
    words = [str(word) for word in command]
    options.setdefault("cwd", "/")
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    if check and done.returncode != 0:
        raise CommandFailed(
            f"{shlex.join(words)} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done


@functools.cache
def server_user() -> pwd.struct_passwd:
    """Who runs the servers: we do, unless we are root, which PostgreSQL refuses."""
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


@functools.cache
def can_be_root() -> bool:
    """Whether as_root() works without asking for a password."""
    if os.geteuid() == 0:
        return True
    return bool(shutil.which("sudo")) and run(["sudo", "-n", "true"], check=False).returncode == 0


def as_root(command: Command) -> list[str]:
    return ([] if os.geteuid() == 0 else ["sudo", "-n"]) + [str(word) for word in command]


def from_root_to_server_user(command: Command) -> list[str]:
    user = server_user()
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups",
            *map(str, command)]


def as_server_user(command: Command) -> list[str]:
    return from_root_to_server_user(command) if os.geteuid() == 0 else list(map(str, command))


def give_to_server_user(path: Path) -> None:
    os.chown(path, server_user().pw_uid, server_user().pw_gid)


def wait_until(condition: Callable[[], Optional[T]], timeout: float = 30,
               what: str = "", interval: float = 0.1) -> T:
    """Polls until the condition returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}; last saw {result!r}")
        time.sleep(interval)


class Background:
    """A command in its own process group, which stop() or the end of a `with` block ends."""

    def __init__(self, command: Command, **options: Any) -> None:
        self._output = tempfile.TemporaryFile("a+", errors="replace")
        options.setdefault("cwd", "/")
        options.setdefault("stdin", subprocess.DEVNULL)
        # The parent-death signal keeps a killed test run from leaving its load behind.
        self.process = subprocess.Popen(
            ["setpriv", "--pdeathsig=TERM", *map(str, command)], stdout=self._output,
            stderr=subprocess.STDOUT, start_new_session=True, **options)
        self.pid = self.process.pid

    def running(self) -> bool:
        return self.process.poll() is None

    def output(self) -> str:
        self._output.seek(0)
        return self._output.read()

    def wait(self, timeout: Optional[float] = None, check: bool = True) -> str:
        """Waits for the command to end by itself, and returns its output."""
        if self.process.wait(timeout) != 0 and check:
            raise CommandFailed(f"{self.process.args!r} failed\n{self.output()}")
        return self.output()

    def stop(self) -> str:
        """Ends the command if it still runs, and returns its output."""
        if self.running():
            os.killpg(self.pid, signal.SIGTERM)
            try:
                self.process.wait(5)
            except subprocess.TimeoutExpired:
                os.killpg(self.pid, signal.SIGKILL)
                self.process.wait()
        return self.output()

    def __enter__(self) -> "Background":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

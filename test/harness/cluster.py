"""A throwaway PostgreSQL cluster with perfce preloaded, on a Unix socket in its own directory."""

import atexit
import contextlib
import itertools
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any, Iterator, Mapping, Optional, Sequence, Union

import psycopg2
import psycopg2.extensions
import psycopg2.extras

from .cgroup import Cgroup
from .install import Install, staged_install
from .process import (Background, Command, as_root, as_server_user, from_root_to_server_user,
                      give_to_server_user, run, wait_until)

Settings = Mapping[str, object]
Parameters = Union[Sequence[object], Mapping[str, object], None]

DEFAULT_SETTINGS = {
    "shared_preload_libraries": "perfce",
    "listen_addresses": "",
    "shared_buffers": "32MB",
    "max_worker_processes": 24,
    "log_line_prefix": "%m [%p] %b ",
}
STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
# A command that every server is started through, as by `make test-asan`.
SERVER_WRAPPER = shlex.split(os.environ.get("SERVER_WRAPPER", ""))
CRASH_PATTERN = re.compile(
    r"^.*(?:terminated by signal|PANIC:|TRAP:|ERROR: AddressSanitizer|: runtime error:).*$", re.M)

# Sockets are private, so ports need only differ enough to give each cluster its own node name.
_ports = itertools.count(20000 + os.getpid() % 400 * 100)


class Cluster:
    """Entering a `with` block starts it and creates the extension; leaving removes everything.

    settings   postgresql.conf entries, over DEFAULT_SETTINGS
    extension  whether the first start runs CREATE EXTENSION perfce
    prefix     a command, run as root, that starts the server: ["unshare", "--pid", "--fork"]
    cgroup     whether the server gets a Cgroup of its own, as `self.cgroup`
    keep       whether it stays up after this process has ended
    parent     where its directory is made
    """

    def __init__(self, settings: Optional[Settings] = None, *, extension: bool = True,
                 prefix: Command = (), cgroup: bool = False, keep: bool = False,
                 install: Optional[Install] = None, parent: Optional[Path] = None) -> None:
        self.install = install or staged_install()
        self.directory = Path(tempfile.mkdtemp(prefix="perfce-", dir=parent))
        give_to_server_user(self.directory)
        self.data = self.directory / "data"
        self.log_file = self.directory / "server.log"
        self.host = str(self.directory)
        self.port = next(_ports)
        self.settings: dict[str, object] = {
            **DEFAULT_SETTINGS, "unix_socket_directories": self.host, "port": self.port,
            **(settings or {})}
        self.server_environment: dict[str, str] = {}
        self.prefix = prefix
        self.keep = keep
        self.cgroup = Cgroup() if cgroup else None
        self._needs_extension = extension
        self._server: Optional["subprocess.Popen[bytes]"] = None
        self._clients = contextlib.ExitStack()
        atexit.register(self.__exit__)

    def __enter__(self) -> "Cluster":
        return self if self.running() else self.start()

    def __exit__(self, *exception: object) -> None:
        if not self.keep:
            self.destroy()

    # The server

    def start(self, timeout: float = 60) -> "Cluster":
        if not self.data.exists():
            run(["cp", "-a", self.install.template, self.data])
        self.write_settings()
        with open(self.log_file, "ab") as log:
            self._server = subprocess.Popen(
                self._server_command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/",
                env={**self.environment(), **self.server_environment}, start_new_session=True)
        self.wait_ready(timeout)
        if self._needs_extension:
            self._needs_extension = False
            self.execute("CREATE EXTENSION perfce")
        return self

    def _server_command(self) -> list[str]:
        command = [*SERVER_WRAPPER, str(self.install.program("postgres")), "-D", str(self.data)]
        # The signal follows the starting thread's end, so only the main thread may ask for it.
        if not self.keep and threading.current_thread() is threading.main_thread():
            command = ["setpriv", "--pdeathsig=QUIT", *command]
        if self.prefix:
            command = [*map(str, self.prefix), *from_root_to_server_user(command)]
        else:
            command = as_server_user(command)
        if self.cgroup:
            command = self.cgroup.wrap(command)
        return as_root(command) if self.prefix else command

    def write_settings(self) -> None:
        def literal(value: object) -> str:
            return str(value).replace("\\", "\\\\").replace("'", "''")

        (self.data / "postgresql.conf").write_text("".join(
            f"{name} = '{literal(value)}'\n"
            for name, value in self.settings.items() if value is not None))

    def wait_ready(self, timeout: float = 60) -> None:
        """Waits until the server accepts connections, as after a crash."""
        def ready() -> bool:
            if not self.running():
                raise RuntimeError(f"the server has exited:\n{self.log()[-4000:]}")
            try:
                psycopg2.connect(self.dsn()).close()
            except psycopg2.OperationalError:
                return False
            return True

        wait_until(ready, timeout, "the server to accept connections", interval=0.03)

    def running(self) -> bool:
        return self._server is not None and self._server.poll() is None

    @property
    def pid(self) -> int:
        """The postmaster's pid as we see it, even if a prefix gave it a pid namespace."""
        assert self._server is not None
        pid = self._server.pid
        while self.prefix and Path(f"/proc/{pid}/comm").read_text() != "postgres\n":
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
        return pid

    def stop(self, mode: str = "fast", timeout: float = 60) -> None:
        if self._server is not None and self.running():
            os.kill(self.pid, STOP_SIGNALS[mode])
            self._server.wait(timeout)

    def restart(self, settings: Optional[Settings] = None, mode: str = "fast") -> None:
        self.stop(mode)
        self.settings.update(settings or {})
        self.start()

    def reload(self, settings: Optional[Settings] = None) -> None:
        """Changes settings (None removes one) and waits until new sessions have them."""
        before = self.value("SELECT pg_conf_load_time()")
        self.settings.update(settings or {})
        self.write_settings()
        os.kill(self.pid, signal.SIGHUP)
        self.poll("SELECT pg_conf_load_time() > %s", [before])

    def standby(self, settings: Optional[Settings] = None, name: str = "standby") -> "Cluster":
        """A running streaming standby, removed with this cluster; `name` is its application."""
        inherited = {key: value for key, value in self.settings.items()
                     if key not in ("port", "unix_socket_directories")}
        standby = Cluster({**inherited, "primary_conninfo": f"{self.dsn()} application_name={name}",
                           **(settings or {})}, extension=False, install=self.install)
        self._clients.callback(standby.destroy)
        run(as_server_user([self.install.program("pg_basebackup"), "-d", self.dsn(),
                            "-D", standby.data, "--checkpoint=fast", "--no-sync"]))
        (standby.data / "standby.signal").touch()
        return standby.start()

    def promote(self) -> None:
        self.execute("SELECT pg_promote()")

    @contextlib.contextmanager
    def client_scope(self) -> Iterator[None]:
        """Ends what connect(), pgbench() and standby() start inside the block."""
        outer = self._clients
        try:
            with contextlib.ExitStack() as self._clients:
                yield
        finally:
            self._clients = outer

    def destroy(self) -> None:
        self._clients.close()
        self.stop("immediate")
        if self.cgroup:
            self.cgroup.remove()
        shutil.rmtree(self.directory, ignore_errors=True)

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def crashes(self) -> list[str]:
        """The log's lines that tell of a crashed process or a sanitizer's finding."""
        return CRASH_PATTERN.findall(self.log())

    # Clients. Keyword arguments are libpq's: dbname, user, application_name, options.

    def dsn(self, **connection: str) -> str:
        return str(psycopg2.extensions.make_dsn(**{
            "host": self.host, "port": self.port, "user": "postgres", "dbname": "postgres",
            **connection}))

    def environment(self) -> dict[str, str]:
        """An environment in which libpq's programs reach this cluster and no other."""
        ours = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return {**ours, "PGHOST": self.host, "PGPORT": str(self.port), "PGUSER": "postgres",
                "PGDATABASE": "postgres"}

    def connect(self, autocommit: bool = True, **connection: str) -> Any:
        """A psycopg2 connection, closed with the cluster at the latest."""
        session = psycopg2.connect(self.dsn(**connection))
        session.autocommit = autocommit
        self._clients.callback(session.close)
        return session

    @contextlib.contextmanager
    def _cursor(self, query: str, parameters: Parameters, factory: Any,
                connection: Mapping[str, str]) -> Iterator[Any]:
        with contextlib.closing(psycopg2.connect(self.dsn(**connection))) as session:
            session.autocommit = True
            cursor = session.cursor(cursor_factory=factory)
            cursor.execute(query, parameters)
            yield cursor

    def execute(self, query: str, parameters: Parameters = None, **connection: str) -> list[str]:
        """Runs SQL in a new session, as the next four do, and returns its notices."""
        with self._cursor(query, parameters, None, connection) as cursor:
            return list(cursor.connection.notices)

    def rows(self, query: str, parameters: Parameters = None,
             **connection: str) -> list[tuple[Any, ...]]:
        with self._cursor(query, parameters, None, connection) as cursor:
            return list(cursor.fetchall())

    def dicts(self, query: str, parameters: Parameters = None,
              **connection: str) -> list[dict[str, Any]]:
        with self._cursor(query, parameters, psycopg2.extras.RealDictCursor, connection) as cursor:
            return [dict(row) for row in cursor]

    def column(self, query: str, parameters: Parameters = None, **connection: str) -> list[Any]:
        return [row[0] for row in self.rows(query, parameters, **connection)]

    def value(self, query: str, parameters: Parameters = None, **connection: str) -> Any:
        """The first column of the first row, or None without rows."""
        return next(iter(self.column(query, parameters, **connection)), None)

    def poll(self, query: str, parameters: Parameters = None, timeout: float = 30,
             **connection: str) -> Any:
        """Repeats the query until its value is true, and returns that."""
        return wait_until(lambda: self.value(query, parameters, **connection), timeout, query)

    def run(self, program: str, *arguments: Union[str, Path],
            **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs one of the server's client programs, such as pg_dump, against this cluster."""
        return run([self.install.program(program), *arguments], env=self.environment(), **options)

    def psql(self, script: str, *arguments: str) -> str:
        """What psql prints for a script, notices first. Its first error raises."""
        done = self.run("psql", "-X", "-v", "ON_ERROR_STOP=1", *arguments, input=script)
        return done.stderr + done.stdout

    def pgbench_init(self, scale: int = 1, dbname: str = "postgres") -> None:
        self.run("pgbench", "-i", "-q", "-s", str(scale), dbname)

    def pgbench(self, *arguments: str, script: Optional[str] = None, seconds: int = 3600,
                dbname: str = "postgres", application_name: str = "pgbench") -> Background:
        """Starts pgbench in the background, on `script` if given."""
        command = [str(self.install.program("pgbench")), "-n", "-T", str(seconds), *arguments]
        if script is not None:
            with tempfile.NamedTemporaryFile("w", dir=self.directory, delete=False) as file:
                file.write(script)
            command += ["-f", file.name]
        load = Background([*command, dbname],
                          env={**self.environment(), "PGAPPNAME": application_name})
        return self._clients.enter_context(load)

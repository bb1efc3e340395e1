"""A control group (v1) of our own, beneath the one we run in, to throttle a test's processes."""

import os
import uuid
from pathlib import Path
from typing import Optional

from .process import Command, as_root, can_be_root, run, server_user, wait_until

CONTROLLERS = ("cpu", "cpuacct", "blkio", "memory")
CPU_PERIOD_US = 100_000


def _own_directories() -> dict[str, Path]:
    directories = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in set(controllers.split(",")) & set(CONTROLLERS):
            directories[controller] = Path(f"/sys/fs/cgroup/{controller}{path}").resolve()
    return directories


def _disk_of(path: Path) -> str:
    """The major:minor of the whole disk under a path; partitions cannot be throttled."""
    number = path.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if (device / "partition").exists():
        device = device.parent
    return (device / "dev").read_text().strip()


class Cgroup:
    """Owned by the server's user, as a delegated group would be. None lifts a limit."""

    @staticmethod
    def unavailable() -> Optional[str]:
        """Why no group can be made here, for a test's skip message."""
        if not can_be_root():
            return "making a cgroup needs root or sudo"
        own = _own_directories()
        if not all(name in own and own[name].is_dir() for name in CONTROLLERS):
            return f"needs the cgroup v1 controllers {', '.join(CONTROLLERS)}"
        return None

    def __init__(self) -> None:
        if reason := self.unavailable():
            raise RuntimeError(reason)
        name = f"perfce-{uuid.uuid4().hex[:8]}"
        self.directories = {key: parent / name for key, parent in _own_directories().items()}
        self._distinct = sorted(set(self.directories.values()))
        run(as_root(["mkdir", *self._distinct]))
        run(as_root(["chown", "-R", str(server_user().pw_uid), *self._distinct]))

    def read(self, file: str) -> str:
        return (self.directories[file.split(".")[0]] / file).read_text()

    def write(self, file: str, value: object) -> None:
        (self.directories[file.split(".")[0]] / file).write_text(str(value))

    def wrap(self, command: Command) -> list[str]:
        """The command, made to enter this group before it starts."""
        enter = "".join(f"echo $$ >'{path}/cgroup.procs' && " for path in self._distinct)
        return ["sh", "-c", enter + 'exec "$@"', "sh", *map(str, command)]

    def limit_cpu(self, cores: Optional[float]) -> None:
        self.write("cpu.cfs_period_us", CPU_PERIOD_US)
        self.write("cpu.cfs_quota_us", -1 if cores is None else int(cores * CPU_PERIOD_US))

    def limit_memory(self, size_bytes: Optional[int]) -> None:
        self.write("memory.limit_in_bytes", -1 if size_bytes is None else size_bytes)

    def limit_io(self, path: Path, read_iops: Optional[int] = None,
                 write_iops: Optional[int] = None, read_bps: Optional[int] = None,
                 write_bps: Optional[int] = None) -> None:
        """Sets all four limits of the disk that holds `path`."""
        limits = {"read_iops": read_iops, "write_iops": write_iops,
                  "read_bps": read_bps, "write_bps": write_bps}
        for name, limit in limits.items():
            self.write(f"blkio.throttle.{name}_device", f"{_disk_of(path)} {limit or 0}")

    def remove(self) -> None:
        """Removes the group, once its processes have ended."""
        for path in filter(Path.exists, self._distinct):
            wait_until(lambda: run(as_root(["rmdir", path]), check=False).returncode == 0,
                       what=f"{path} to empty")

    def __enter__(self) -> "Cgroup":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

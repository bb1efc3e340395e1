#!/usr/bin/python3
"""Starts a throwaway cluster with this checkout's perfce, runs psql or a command, and cleans up."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from harness import Cluster  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-s", "--set", action="append", default=[], metavar="NAME=VALUE",
                        help="a server setting")
    parser.add_argument("--load", type=int, metavar="TPS", help="run pgbench at this rate")
    parser.add_argument("--log", action="store_true", help="print the server's log at the end")
    parser.add_argument("--keep", action="store_true", help="leave the server up, and run nothing")
    parser.add_argument("command", nargs=argparse.REMAINDER,
                        help="run with PGHOST and PGPORT set (default: psql)")
    options = parser.parse_args()

    with Cluster(dict(entry.split("=", 1) for entry in options.set), keep=options.keep) as pg:
        if options.keep:
            print(f"connect: psql '{pg.dsn()}'\nlog:     {pg.log_file}\n"
                  f"remove:  kill -QUIT {pg.pid}; rm -rf {pg.directory}")
            return 0
        if options.load:
            pg.pgbench_init()
            pg.pgbench("-c", "4", "-R", str(options.load))
        environment = pg.environment()
        environment["PATH"] = f"{pg.install.bindir}:{environment['PATH']}"
        # Ctrl-C belongs to psql. A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        status = subprocess.call(options.command or ["psql"], env=environment)
        if options.log or pg.crashes():
            print(pg.log(), file=sys.stderr)
        return status


if __name__ == "__main__":
    sys.exit(main())

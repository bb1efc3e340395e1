#!/usr/bin/python3
"""Runs libFuzzer inside a throwaway server: fuzz_server.py SECONDS LIBRARY TARGET.sql...

LIBRARY is perfce.so with test/fuzz/server/ linked in. Corpora and findings are kept beside it.
`make fuzz` builds it, and runs this through with-asan.sh.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import psycopg2

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from harness import Cluster, Install, staged_install  # noqa: E402
from harness.process import give_to_server_user  # noqa: E402

# The server needs these signals, and frees little at exit.
OPTIONS = ["-handle_int=0", "-handle_term=0", "-handle_usr1=0", "-handle_usr2=0", "-detect_leaks=0",
           "-mutate_depth=2", "-timeout=20", "-rss_limit_mb=4096"]


def fuzz(install: Install, target: Path, seconds: int, kept: Path) -> bool:
    pg = Cluster({"fsync": "off", "autovacuum": "off", "client_min_messages": "error",
                  "log_min_messages": "error"}, install=install)
    with pg:
        pg.execute("CREATE FUNCTION fuzz(text[]) RETURNS int LANGUAGE c STRICT AS 'perfce';"
                   + target.read_text())
        work = pg.directory / "fuzz"
        (kept / "corpus").mkdir(parents=True, exist_ok=True)
        shutil.copytree(kept, work)
        for number, seed in enumerate(pg.column("TABLE seeds")):
            # Raises if a seed does not get all the way.
            pg.execute("BEGIN; SELECT attempt(%s); ROLLBACK", [seed])
            (work / "corpus" / f"seed{number}").write_text(seed)
        give_to_server_user(work)
        give_to_server_user(work / "corpus")
        with contextlib.suppress(psycopg2.OperationalError):
            pg.execute("SELECT fuzz(%s)", [["fuzz", *OPTIONS, f"-max_total_time={seconds}",
                                            f"-artifact_prefix={work}/", f"{work}/corpus"]])
        shutil.copytree(work, kept, dirs_exist_ok=True)
        done = re.search(r"^Done \d+ runs.*", pg.log(), re.M)
        print(f"{target.stem}: {done[0]}" if done else f"{pg.log()[-8000:]}\nSee {kept}")
        return done is not None


def main() -> int:
    seconds, library, *targets = sys.argv[1:]
    with tempfile.TemporaryDirectory(prefix="perfce-") as root:
        install = Install(staged_install().pg_config, Path(root))
        install.mirror_server()
        install.install_perfce()
        shutil.copyfile(library, install.pkglibdir / "perfce.so")
        return not all([fuzz(install, target, int(seconds), Path(library).with_name(target.stem))
                        for target in map(Path, targets)])


if __name__ == "__main__":
    sys.exit(main())

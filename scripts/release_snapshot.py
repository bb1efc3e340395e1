#!/usr/bin/python3
"""Records this version's interface and script, and a history, model and dump from a real run."""

import argparse
import json
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from harness import Cluster, history, main_job  # noqa: E402
from harness.release import (EDGES, HISTORY_DIGEST, NODE, Release, interface,  # noqa: E402
                             write_packed)

# In a pid namespace, the history names none of this machine's other processes.
ALONE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def record(pg: Cluster, release: Release) -> None:
    pg.execute("SELECT perfce_mark('deploy')")
    pg.execute("SELECT perfce_chaos_record('cpu', now() - interval '1 hour',"
               " now() - interval '59 min', 0.5)")
    incident = main_job.cause_incident(pg, calm_seconds=45, slow_seconds=12)
    pg.poll("SELECT count(*) FROM perfce_store.incident WHERE cause = %s", [main_job.CAUSE], 90)
    pg.execute("SELECT perfce_train('release')")
    pg.execute("SELECT perfce_label('forgotten_commit', %s, %s, %s, model => 'release')", incident)

    spans = history.export(pg)
    history.plant(pg, "copy", spans)
    release.save_history(spans)
    write_packed(release.model, pg.value("SELECT perfce_model_export('release')::text"))
    dump = pg.run("pg_dump", "--exclude-table=pgbench_*").stdout
    # Older versions of psql do not know these.
    write_packed(release.dump, re.sub(r"^\\(un)?restrict .*\n", "", dump, flags=re.M))
    release.facts.write_text(json.dumps({
        "incident": incident._asdict(),
        "history": pg.rows(HISTORY_DIGEST, {"node": "copy"})[0],
        "edges": [" ".join(map(str, edge)) for edge in pg.rows(EDGES, ["release"])],
    }, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--interface-only", action="store_true")
    options = parser.parse_args()

    options.directory.mkdir(parents=True, exist_ok=True)
    release = Release(options.directory)
    with Cluster({"perfce.node": NODE}, prefix=ALONE) as pg:
        release.interface.write_text("".join(f"{line}\n" for line in interface(pg)))
        script = pg.install.sharedir / f"extension/perfce--{release.version}.sql"
        write_packed(release.script, script.read_text())
        if not options.interface_only:
            record(pg, release)


if __name__ == "__main__":
    main()

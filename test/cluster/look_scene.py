"""One recorded incident, shared by the tests of everything that looks at history.

A shop and a search service run calmly.  Then a setting changes, the search loses its index, and a
migration queues behind an idle transaction, which stalls the shop.  The idle session's application,
its query and a mark all try to be markup.
"""

import functools
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from harness import Cluster

HOSTILE_APPLICATION = '</script><img src=x onerror=alert(1)>"\\N|;*a*'
HOSTILE_NAME = "</td><!--<b>\\|`;[x](y) \u65e5\u672c\x1b[2J\n\u202e&lt;"
HOSTILE_MARK = 'deploy </script><script>alert(2)</script> "] -> x [" http://localhost/ \U0001f600'

CALM_SECONDS = 16
STALL_SECONDS = 6


@dataclass
class Scene:
    pg: Cluster
    calm: tuple[datetime, datetime]
    stall: tuple[datetime, datetime]
    ended: datetime
    holder: int
    migration: int

    @property
    def whole(self) -> tuple[datetime, datetime]:
        return self.calm[0], self.ended

    def report(self, format_: str, **connection: str) -> str:
        return str(self.pg.value("SELECT perfce_report(%s, %s, tstzrange(%s, %s), %s)",
                                 [*self.stall, *self.calm, format_], **connection))


def next_second(pg: Cluster) -> datetime:
    second: datetime = pg.value("SELECT date_trunc('second', now()) + interval '1 s'")
    return second


def record_until(pg: Cluster, moment: datetime) -> datetime:
    """Waits until the second before this moment has been recorded."""
    pg.poll("SELECT max(ts) + interval '1 s' >= %s FROM perfce_kpis('5 s')", [moment], timeout=60)
    return moment


def start_waiting(pg: Cluster, session: Any, statement: str) -> threading.Thread:
    """Runs a statement in the background, and returns once it waits for a lock."""
    pid = session.get_backend_pid()
    thread = threading.Thread(target=session.cursor().execute, args=[statement], daemon=True)
    thread.start()
    pg.poll("SELECT pg_blocking_pids(%s) <> '{}'", [pid])
    return thread


def _start_workload(pg: Cluster) -> None:
    pg.pgbench_init()
    pg.execute("CREATE TABLE catalog AS SELECT generate_series(1, 30000) AS id;"
               "CREATE INDEX catalog_id ON catalog (id); ANALYZE catalog;"
               "CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    pg.pgbench("-N", "-c", "4", "-R", "40", application_name="shop")
    pg.pgbench("-R", "20", application_name="search",
               script="\\set id random(1, 30000)\nSELECT * FROM catalog WHERE id = :id;\n")


@functools.cache
def recorded_scene() -> Scene:
    """Its cluster lasts until the tests end."""
    pg = Cluster({"autovacuum": "off", "synchronous_commit": "off",
                  "max_prepared_transactions": 2}).start()
    with pg.client_scope():
        _start_workload(pg)
        began = next_second(pg)
        calm = (began, record_until(pg, began + timedelta(seconds=CALM_SECONDS)))

        pg.execute("SELECT perfce_mark(%s)", [HOSTILE_MARK])
        pg.reload({"work_mem": "7MB"})
        pg.execute("DROP INDEX catalog_id")
        holder = pg.connect(autocommit=False, application_name=HOSTILE_APPLICATION)
        holder.cursor().execute(f'SELECT 1 AS "{HOSTILE_NAME}" FROM pgbench_accounts LIMIT 1')
        migration = pg.connect(application_name="migration")
        altering = start_waiting(pg, migration, "ALTER TABLE pgbench_accounts ADD note text")

        began = next_second(pg)
        stall = (began, record_until(pg, began + timedelta(seconds=STALL_SECONDS)))
        holder.rollback()
        altering.join()
        ended = record_until(pg, next_second(pg) + timedelta(seconds=1))
        return Scene(pg, calm, stall, ended, holder.get_backend_pid(), migration.get_backend_pid())

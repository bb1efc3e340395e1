"""The shortest run of what perfce is for: a workload, then a transaction left open in its way."""

from typing import Any, NamedTuple

from .cluster import Cluster

CAUSE = "idle_in_transaction"
CULPRIT = "forgetful"


class Incident(NamedTuple):
    """Times as text, under the names that perfce_diagnose() gives its arguments."""

    since: str
    until: str
    baseline: str


def record_for(pg: Cluster, seconds: int, **connection: str) -> None:
    """Waits until so many more seconds have been recorded."""
    pg.poll("SELECT count(DISTINCT ts) >= %s FROM perfce_kpis(%s::timestamptz)",
            [seconds, pg.value("SELECT now()")], timeout=60 + seconds, **connection)


def cause_incident(pg: Cluster, calm_seconds: int = 15, slow_seconds: int = 5) -> Incident:
    def now() -> str:
        return str(pg.value("SELECT date_trunc('second', now())::text"))

    pg.pgbench_init()
    with pg.client_scope():
        pg.pgbench("-c", "4", "-R", "100")
        record_for(pg, 1)
        began = now()
        record_for(pg, calm_seconds)
        since = now()
        session = pg.connect(autocommit=False, application_name=CULPRIT)
        session.cursor().execute("UPDATE pgbench_branches SET bbalance = 0")
        record_for(pg, slow_seconds)
        return Incident(since, now(), f"[{began},{since})")


def diagnose(pg: Cluster, incident: Incident, **more: str) -> dict[str, Any]:
    """The first row of its diagnosis; `more` holds further arguments, such as node."""
    others = "".join(f", {name} => %({name})s" for name in more)
    return pg.dicts(
        f"SELECT * FROM perfce_diagnose(%(since)s::timestamptz, %(until)s, %(baseline)s{others})",
        {**incident._asdict(), **more})[0]

"""An hour of 200 restless sessions, planted as another node's history: what must stay bounded."""

import json
import re
from datetime import timedelta

import pytest

from browser import evaluate
from harness import SERVER_WRAPPER
from harness.history import generate, hours_ago, plant, shifted

SETTINGS = {"perfce.analysis_memory": "16MB"}
SESSIONS = 200
START = hours_ago(2)
PIECE = timedelta(minutes=5)


@pytest.fixture(scope="module", autouse=True)
def crowd(module_cluster):
    """Every character of its long texts needs escaping."""
    piece = generate(START, PIECE.seconds, sessions=SESSIONS, queries=100, text="<" * 200)
    for number in range(12):
        plant(module_cluster, "crowd", shifted(piece, number * PIECE))


def measured(pg, query, parameters):
    """The rows, the notices, and by how many MB the backend's peak memory grew."""
    session = pg.connect()
    cursor = session.cursor()

    def peak_mb():
        cursor.execute("SELECT pg_read_file('/proc/self/status')")
        return int(re.search(r"VmPeak:\s+(\d+)", cursor.fetchone()[0])[1]) / 1024

    before = peak_mb()
    cursor.execute(query, parameters)
    return cursor.fetchall(), "".join(session.notices), peak_mb() - before


def test_page_of_an_hour_stays_under_2_mb_and_draws_every_session(pg, tmp_path):
    [(page,)], _, grown_mb = measured(
        pg, "SELECT perfce_report(%s, %s, tstzrange(%s, %s), node => 'crowd')",
        [START + 8 * PIECE, START + 12 * PIECE, START, START + PIECE / 5])
    assert 500_000 < len(page.encode()) < 2_000_000
    assert grown_mb < 64 or SERVER_WRAPPER
    assert evaluate(page, """
        document.querySelector("#lanes button").click();
        return [document.querySelectorAll(".lane").length, data.length];""", tmp_path) == \
        [SESSIONS, 3600]


def test_top_keeps_its_total_among_more_groups_than_fit(pg):
    rows = pg.rows("SELECT key, seconds FROM perfce_top('pid, query', %s, %s, node => 'crowd')",
                   [START, START + timedelta(minutes=1)])
    assert rows[-1][0] == "(others)"
    assert float(sum(seconds for _, seconds in rows)) == pytest.approx(60 * SESSIONS, abs=2)


def test_compare_calls_no_query_new_that_it_forgot(pg):
    minute = generate(START, 60, sessions=2, queries=600)
    for number in range(2):
        plant(pg, "varied", shifted(minute, timedelta(minutes=number)))
    rows, notices, _ = measured(
        pg, "SET perfce.analysis_memory = '1MB'; SELECT change FROM perfce_compare("
            "tstzrange(%s, %s), tstzrange(%s, %s), 'varied') WHERE verdict = 'differs'",
        [START + timedelta(minutes=number) for number in (0, 1, 1, 2)])
    assert rows == [] and "are left out" in notices


def test_timeline_coarsens_and_says_so(pg):
    [(spans, processes, seconds)], notices, grown_mb = measured(
        pg, "SELECT count(*), count(DISTINCT pid), sum(seconds) FROM perfce_timeline(%s, %s,"
            " node => 'crowd') WHERE process <> '* event'", [START, START + PIECE])
    assert spans <= 30000 and (processes, seconds) == (SESSIONS, PIECE.seconds * SESSIONS)
    assert "Each step of 2.00 s" in notices
    assert grown_mb < 64 or SERVER_WRAPPER


def test_trace_of_a_short_window_is_exact(pg):
    trace = json.loads(pg.value("SELECT perfce_report(%s, %s, format => 'trace', node => 'crowd')",
                                [START, START + timedelta(seconds=10)]))
    assert "note" not in trace["otherData"]
    assert sum(each.get("dur", 0) for each in trace["traceEvents"]) == \
        pytest.approx(10e6 * SESSIONS, rel=0.02)


def test_roll_ups_still_give_totals_and_a_lock_tree(cluster):
    window = [START, START + timedelta(minutes=3)]
    top = "SELECT key, seconds FROM perfce_top('activity', %s, %s, node => 'old')"
    plant(cluster, "old", generate(START, 180, blocked=True))
    before = cluster.rows(top, window)
    cluster.reload({"perfce.retention": "1s"})
    cluster.poll("SELECT count(DISTINCT ts) = 3 FROM perfce_kpis(%s, %s, 'old')", window)

    assert cluster.rows(top, window) == before
    assert cluster.rows(top, [START + timedelta(seconds=10), START + timedelta(seconds=50)]) == \
        cluster.rows(top, [START, START + timedelta(minutes=1)]) != []
    assert "?" not in cluster.value(top.replace("key, seconds", "trend"), window)
    blockers = "SELECT blocked_by FROM perfce_blockers(%s, 'old')", [START + timedelta(seconds=90)]
    assert [pid is None for pid in cluster.column(*blockers)] == [True] + [False] * 7
    assert "only a roll-up" in cluster.execute(*blockers)[0]
    assert "only roll-ups" in cluster.execute("SELECT perfce_timeline(%s, %s, node => 'old')",
                                              window)[0]
    assert "Top queries" in cluster.value("SELECT perfce_report(%s, %s, node => 'old')", window)


def test_a_flood_of_events_does_not_push_out_a_mark(pg):
    since = pg.value("SELECT now()")
    pg.execute("SELECT perfce_mark('the one that matters')")
    pg.execute("; ".join(f"CREATE VIEW flood_{number} AS SELECT" for number in range(150)))
    pg.poll("SELECT count(*) > 130 FROM perfce_events(%s)", [since])
    report = pg.value("SELECT perfce_report(%s, format => 'markdown')", [since])
    assert "events of the commonest kinds are left out" in report
    assert "| mark | the one that matters |" in report

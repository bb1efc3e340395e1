"""Calls every function in the catalog with NULL, infinite, empty and huge values.

One argument at a time is odd, so that each reaches the code that uses it. Any answer will do, and
so will any error meant for users; a crash, a hang or an internal error will not.
"""

import socket
import time
from collections import Counter

import psycopg2
import pytest
from psycopg2 import errorcodes

from harness import catalog
from harness.release import NODE, releases

SETTINGS = {"perfce.chaos_host": socket.gethostname(), "fsync": "off"}

LONG = "repeat('é', 100000)"
TEXTS = ["''", "' , '", LONG, r"""E'%s%n \'"\\ <a> ;--\n'"""]
FLOATS = ["'NaN'", "'Infinity'", "'-Infinity'", "1.7e308", "-1.7e308", "5e-324", "0"]
TIMES = ["'infinity'", "'-infinity'", "'294276-12-30'", "'4713-01-01 BC'", "now() + '1 day'"]
INTERVALS = ["'0'", "'-1 hour'", "'1 microsecond'", "'178000000 years'", "'-178000000 years'",
             "'2562047788 hours'"]
JSONS = ["'null'", "'[]'", "'{}'", "'1e1000'", """'{"": null}'""", """'{"pid": 1e300}'""",
         """'{"pid": []}'""", """'{"latency": 1e400}'""", """'{"load": -1e308}'""",
         f"jsonb_build_object('application', {LONG})", f"jsonb_build_object({LONG}, 1)",
         "(repeat('[', 2000) || repeat(']', 2000))"]
ODD_VALUES = {
    "text": TEXTS,
    "name": TEXTS,
    "boolean": ["true", "false"],
    "uuid": ["gen_random_uuid()"],
    "integer": ["0", "-1", "2147483647", "-2147483648"],
    "bigint": ["0", "-1", "9223372036854775807", "-9223372036854775808"],
    "double precision": FLOATS,
    "timestamp with time zone": TIMES,
    "interval": INTERVALS,
    "anycompatible": [f"({moment})::timestamptz" for moment in TIMES]
    + [f"{interval}::interval" for interval in INTERVALS] + ["''", "1", "ARRAY[1]", "point(1, 1)"],
    "tstzrange": ["'empty'", "'(,)'", "'[-infinity,infinity]'", "tstzrange(now(), NULL)",
                  "tstzrange(NULL, now())", "tstzrange(now(), now(), '[]')",
                  "'[4713-01-01 BC,294276-12-30]'"],
    "json": JSONS,
    "jsonb": JSONS,
    "bytea": ["''", r"'\x01'", "decode(repeat('ff', 100000), 'hex')"],
    "regclass": ["0", "4294967295", "'pg_class'", "'pg_class_oid_index'", "'no_columns'",
                 "'no_rows'", "'one_row'", "'odd_numbers'", "'odd_names'", "'odd_edges'"],
    "text[]": ["'{}'", "'{NULL}'", "'{{a,b},{c,d}}'", f"ARRAY[{LONG}]", "'[-5:-5]={latency}'",
               "array_fill('latency'::text, '{20000}')"],
    "double precision[]": ["'{}'", "'{NULL}'", "'{NaN,Infinity}'", "'{{0.1},{0.2}}'",
                           "array_fill(0.5::float8, '{20000}')"],
}

TABLES = f"""
    CREATE TABLE no_columns ();
    CREATE TABLE no_rows (LIKE metrics);
    CREATE TABLE one_row AS TABLE metrics LIMIT 1;
    CREATE TABLE odd_numbers AS
    SELECT ts, load, (ARRAY[NULL, {", ".join(FLOATS)}]::float8[])[1 + row_number() OVER () % 8]
        AS latency FROM metrics
    UNION ALL VALUES ('infinity'::timestamptz, 1, 1), ('-infinity', 1, 1), (NULL, 1, 1);
    CREATE TABLE odd_names AS
    SELECT ts, kpi, 1 AS value
    FROM metrics, unnest(ARRAY[NULL, 'latency', '', repeat('é', 1000), '"%s']) AS kpi;
    CREATE TABLE odd_edges (cause, effect) AS
    VALUES ('load', 'load'), ('load', 'latency'), ('latency', 'load'), (NULL, ''), ({LONG}, 'load');
"""

# What an argument gets while another is tried, if it has no default.
PLAIN_BY_NAME = {
    "fault": "'cpu'", "cause": "'load'", "effect": "'latency'", "kpi": "'load'", "model": "'plain'",
    "changes": """'{"load": 1}'""", "document": "perfce_model_export('plain')",
}
PLAIN_BY_TYPE = {
    "text": "'plain'", "name": "'plain'", "integer": "1", "bigint": "1", "double precision": "1",
    "timestamp with time zone": "now() - interval '3 s'", "interval": "'3 s'", "jsonb": "'{}'",
    "json": "'{}'", "bytea": "''", "tstzrange": "tstzrange(now() - interval '3 s', now())",
    "boolean": "false", "uuid": "gen_random_uuid()",
}
RELEASE = releases()[-1]
# With a real incident in the window, a call does not end early for want of anything to say.
ON_HISTORY = {"dry_run": "true", "node": repr(NODE),
              **{name: repr(value) for name, value in RELEASE.incident()._asdict().items()}}
ON_A_SOURCE = {"source": "'metrics'", "since": repr(catalog.METRICS_SHIFT), "model": "'plain'"}
# The last two would mean that a call never reached its function.
FAILURES = {errorcodes.INTERNAL_ERROR, errorcodes.QUERY_CANCELED, errorcodes.OUT_OF_MEMORY,
            errorcodes.UNDEFINED_FUNCTION, errorcodes.AMBIGUOUS_FUNCTION}
# It does as much as it is told to, and only a superuser may tell it.
UNBOUNDED = {"perfce_store.write_empty_wal"}


def calls(routine, first_overload):
    """Each call to try. Later overloads repeat the first, but for the arguments that differ."""
    names = {argument.name for argument in routine.arguments}
    for scenario in [ON_HISTORY, ON_A_SOURCE] if "source" in names else [ON_HISTORY]:
        plain = {a.name: scenario.get(a.name) or PLAIN_BY_NAME.get(a.name) or PLAIN_BY_TYPE[a.type]
                 for a in routine.arguments if a.name in scenario or not a.has_default}
        for argument in routine.arguments:
            if argument.name == "dry_run" or (
                    routine is not first_overload and argument in first_overload.arguments):
                continue
            for value in ["NULL", *ODD_VALUES[argument.type]]:
                yield routine.call({**plain, argument.name: value})
        if "dry_run" not in names:
            yield routine.call(dict.fromkeys(names, "NULL"))


def failure_of(session, call):
    try:
        session.cursor().execute(call)
    except psycopg2.Error as error:
        if error.pgcode is None:
            return "crashed the server"
        if error.pgcode in FAILURES:
            return error.diag.message_primary[:200]
    return None


@pytest.fixture(scope="module")
def routines(module_cluster):
    pg = module_cluster
    pg.execute(catalog.METRICS_TABLE + TABLES)
    pg.execute("SELECT perfce_train('plain', source => 'metrics')")
    RELEASE.plant_history(pg)
    return [routine for routine in catalog.routines(pg) if routine.name not in UNBOUNDED]


@pytest.mark.crashes  # reported here, with the call that did it
def test_no_argument_crashes_or_hangs(pg, routines):
    failures, seconds, first_overloads, session = [], Counter(), {}, None
    for routine in routines:
        for call in calls(routine, first_overloads.setdefault(routine.name, routine)):
            if session is None or session.closed:
                pg.wait_ready()
                session = pg.connect(options="-c statement_timeout=20s")
            # What a function changes is undone; a procedure may need to commit.
            session.autocommit = routine.is_procedure
            began = time.monotonic()
            if failure := failure_of(session, call):
                failures.append(f"{call}: {failure}")
            if not session.closed:
                session.rollback()
            seconds[call] += time.monotonic() - began
    print(*(f"{took:.2f} s  {call}" for call, took in seconds.most_common(20)), sep="\n")
    assert len(seconds) > 800
    assert not failures, "\n".join(failures)
    assert pg.crashes() == []

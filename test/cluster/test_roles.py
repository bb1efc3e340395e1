"""What each kind of role can really do. test/sql/rights.sql checks the catalog's side."""

import psycopg2.errors
import pytest

from harness import catalog

# Everything that changes what perfce keeps, or disturbs the server.
GRANTED_SEPARATELY = {
    "perfce_train", "perfce_label", "perfce_model_activate", "perfce_model_import",
    "perfce_chaos_start", "perfce_chaos_campaign", "perfce_chaos_stop", "perfce_chaos_record",
    "perfce_collect", "perfce_keep",
}
READ_BY_MONITOR = {
    "perfce_diagnose", "perfce_explain", "perfce_status", "perfce_samples", "perfce_statements",
    "perfce_kpis", "perfce_events", "perfce_top", "perfce_blockers", "perfce_timeline",
    "perfce_spikes", "perfce_report", "perfce_edges", "perfce_rank",
}
# Each stands where an unqualified name in our SQL would find it first.
TRAPS = """
    CREATE SCHEMA traps;
    GRANT USAGE ON SCHEMA traps TO PUBLIC;
    CREATE FUNCTION traps.now() RETURNS timestamptz LANGUAGE plpgsql AS
        $$ BEGIN RAISE 'trapped'; END $$;
    CREATE FUNCTION traps.equal(text, text) RETURNS boolean LANGUAGE plpgsql AS
        $$ BEGIN RAISE 'trapped'; END $$;
    CREATE OPERATOR traps.= (LEFTARG = text, RIGHTARG = text, FUNCTION = traps.equal);
"""


@pytest.fixture(scope="module", autouse=True)
def roles(module_cluster):
    module_cluster.execute("CREATE ROLE anyone LOGIN; CREATE ROLE monitor LOGIN IN ROLE pg_monitor;"
                           + catalog.METRICS_TABLE + TRAPS)
    module_cluster.poll("SELECT count(DISTINCT ts) >= 2 FROM perfce_kpis()")


def reading_statements(pg):
    return [f"TABLE {view}" for view in catalog.views(pg)] + [
        f"SELECT * FROM {name}()" for name in sorted(READ_BY_MONITOR - {"perfce_rank"})]


def test_an_ordinary_role_can_do_nothing(pg):
    calls = [routine.call({argument.name: "NULL" for argument in routine.arguments})
             for routine in catalog.routines(pg) if "." not in routine.name]
    for statement in reading_statements(pg) + calls:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            pg.execute(statement, user="anyone")


def test_pg_monitor_reads_in_a_read_only_transaction_whatever_its_search_path(pg):
    for statement in reading_statements(pg):
        pg.execute(statement, user="monitor", options="-c default_transaction_read_only=on "
                   "-c search_path=traps,pg_catalog,public")


def test_pg_monitor_neither_trains_nor_disturbs(pg):
    allowed = dict(pg.rows(f"""
        SELECT proname, bool_or(has_function_privilege('monitor', oid, 'EXECUTE'))
        FROM pg_proc WHERE oid IN ({catalog.MEMBERS}) GROUP BY 1"""))
    assert [name for name in GRANTED_SEPARATELY if allowed[name]] == []
    assert [name for name in READ_BY_MONITOR if not allowed[name]] == []


def test_a_source_is_read_with_the_rights_of_the_caller(pg):
    diagnose = f"SELECT cause FROM perfce_diagnose('{catalog.METRICS_SHIFT}', source => 'metrics')"
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="metrics"):
        pg.execute(diagnose, user="monitor")
    pg.execute("GRANT SELECT ON metrics TO monitor")
    assert pg.value(diagnose, user="monitor") == "load"


def test_default_privileges_open_nothing(pg):
    pg.execute("CREATE DATABASE generous")
    pg.execute("".join(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO PUBLIC, anyone;"
                       for kind in ("TABLES", "SEQUENCES", "ROUTINES", "SCHEMAS"))
               + "CREATE EXTENSION perfce", dbname="generous")
    assert pg.column("""
        SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
        WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'perfce')
          AND CASE classid::regclass::text
              WHEN 'pg_class' THEN has_table_privilege('anyone', objid, 'SELECT, UPDATE')
              WHEN 'pg_proc' THEN has_function_privilege('anyone', objid, 'EXECUTE')
              WHEN 'pg_namespace' THEN has_schema_privilege('anyone', objid, 'USAGE, CREATE') END
        """, dbname="generous") == []
    pg.execute("TABLE perfce_models", dbname="generous", user="monitor")

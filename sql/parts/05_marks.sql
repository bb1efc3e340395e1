CREATE FUNCTION perfce_mark(label text) RETURNS timestamptz
LANGUAGE c VOLATILE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_mark FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_mark TO pg_monitor;
COMMENT ON FUNCTION perfce_mark IS
    'Records an event of kind "mark", such as a deploy, and returns its time.';

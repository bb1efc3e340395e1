-- What holds for every object of the extension.  Each query lists offenders, so none has a row.
CREATE TEMP VIEW member AS
SELECT classid, objid, (pg_identify_object(classid, objid, 0)).*
FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'perfce');

CREATE TEMP VIEW routine AS
SELECT p.*, m.schema, m.identity
FROM member m JOIN pg_proc p ON m.classid = 'pg_proc'::regclass AND p.oid = m.objid;

CREATE TEMP VIEW relation AS
SELECT c.*, m.schema, m.identity
FROM member m JOIN pg_class c ON m.classid = 'pg_class'::regclass AND c.oid = m.objid;

-- There is something to check.
SELECT count(*) > 0 AS has_members FROM member;

SELECT identity AS open_to_public FROM routine WHERE has_function_privilege('public', oid, 'EXECUTE')
UNION ALL
SELECT identity FROM relation WHERE 0 IN (SELECT grantee FROM aclexplode(relacl))
UNION ALL
SELECT nspname FROM pg_namespace
WHERE nspname = 'perfce_store' AND has_schema_privilege('public', oid, 'USAGE, CREATE')
ORDER BY 1;

-- A procedure that commits cannot have a SET clause, and a BEGIN ATOMIC body is bound already.
SELECT identity AS search_path_not_pinned FROM routine
WHERE prokind = 'f' AND prosqlbody IS NULL
  AND (prosecdef OR schema = 'public' OR prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c'))
  AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}'))
ORDER BY 1;

SELECT identity AS without_comment FROM member
WHERE schema = 'public' AND type IN ('function', 'procedure', 'view')
  AND NOT EXISTS (SELECT FROM pg_description WHERE classoid = classid AND objoid = objid)
ORDER BY 1;

SELECT identity AS misplaced FROM member
WHERE schema = 'public' AND (type = 'table' OR identity !~ '^public\.(_?)perfce_')
ORDER BY 1;

SELECT identity AS writable_by_pg_monitor FROM relation
WHERE relkind IN ('r', 'p', 'v')
  AND has_table_privilege('pg_monitor', oid, 'INSERT, UPDATE, DELETE, TRUNCATE')
ORDER BY 1;

-- A publication FOR ALL TABLES would make updates and deletes of such a table fail.
SELECT identity AS without_replica_identity FROM relation
WHERE relkind = 'r' AND relpersistence = 'p' AND relreplident <> 'f'
  AND pg_get_replica_identity_index(oid) IS NULL
ORDER BY 1;

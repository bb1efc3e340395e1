-- Every version of every model. pg_dump keeps the rows. The key is a UUID, and the trigger renumbers
-- versions, so that a dump can be restored into a database that has models of its own.
CREATE TABLE perfce_store.model (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    name text NOT NULL,
    version int NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    activated_at timestamptz,       -- of a name's versions, the one activated last is active
    of_history boolean NOT NULL,    -- else of a source
    trained boolean NOT NULL,       -- else it was created by a label
    card jsonb NOT NULL,
    document jsonb NOT NULL,
    UNIQUE (name, version)
);
SELECT pg_extension_config_dump('perfce_store.model', '');

-- Labelled incidents. They belong to a name, and so to all its versions. pg_dump keeps the rows.
CREATE TABLE perfce_store.label (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    model text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    since timestamptz,              -- null if it was imported
    until timestamptz,
    signature jsonb NOT NULL
);
SELECT pg_extension_config_dump('perfce_store.label', '');

CREATE FUNCTION perfce_store.admit_model() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM perfce_store.model WHERE id = NEW.id) THEN
        RETURN NULL;
    END IF;
    IF NEW.version IS NULL
       OR EXISTS (SELECT FROM perfce_store.model WHERE name = NEW.name AND version = NEW.version)
    THEN
        NEW.version := 1 + (SELECT coalesce(max(version), 0)
                            FROM perfce_store.model WHERE name = NEW.name);
    END IF;
    RETURN NEW;
END
$$;
REVOKE ALL ON FUNCTION perfce_store.admit_model FROM PUBLIC;
CREATE TRIGGER admit BEFORE INSERT ON perfce_store.model
FOR EACH ROW EXECUTE FUNCTION perfce_store.admit_model();

CREATE FUNCTION perfce_store.admit_label() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM perfce_store.label WHERE id = NEW.id) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END
$$;
REVOKE ALL ON FUNCTION perfce_store.admit_label FROM PUBLIC;
CREATE TRIGGER admit BEFORE INSERT ON perfce_store.label
FOR EACH ROW EXECUTE FUNCTION perfce_store.admit_label();

-- Later than every other, even if the clock has stepped back.
CREATE FUNCTION perfce_store.activation_time() RETURNS timestamptz
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT greatest(clock_timestamp(), max(activated_at) + interval '1 microsecond')
    FROM perfce_store.model
$$;
REVOKE ALL ON FUNCTION perfce_store.activation_time FROM PUBLIC;

-- The active version of each name. One that only holds labels gives way to any trained one.
CREATE VIEW perfce_store.active_model AS
SELECT DISTINCT ON (name) id, name, activated_at, of_history, trained
FROM perfce_store.model
ORDER BY name, (trained AND activated_at IS NOT NULL) DESC, activated_at DESC NULLS LAST, version DESC;

-- Resolves "name" or "name@version".
CREATE FUNCTION perfce_store.find_model(reference text, missing_ok boolean) RETURNS uuid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found uuid := coalesce(
        (SELECT id FROM perfce_store.active_model WHERE name = reference),
        (SELECT id FROM perfce_store.model WHERE name || '@' || version = reference));
BEGIN
    IF found IS NULL AND NOT missing_ok THEN
        RAISE undefined_object USING
            MESSAGE = format('model "%s" does not exist', left(reference, 250)),
            HINT = 'perfce_models lists the models.';
    END IF;
    RETURN found;
END
$$;
REVOKE ALL ON FUNCTION perfce_store.find_model FROM PUBLIC;

-- The model for a call that names none.
CREATE FUNCTION perfce_store.default_model(for_history boolean) RETURNS uuid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT id FROM perfce_store.active_model
    WHERE trained AND activated_at IS NOT NULL AND (of_history OR NOT for_history)
    ORDER BY activated_at DESC LIMIT 1
$$;
REVOKE ALL ON FUNCTION perfce_store.default_model FROM PUBLIC;

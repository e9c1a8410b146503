-- Makes tables of one database appear in another, by logical replication.  Run by weir-sidecar.
--
-- Each part can be run again.  All checks come before the publication, which can make the
-- publisher's writes fail, and the slot, which holds its WAL, is made last.
--
-- psql puts no variables into DO blocks, so these read them from settings.

\getenv publisher WEIR_PUBLISHER
\getenv subscriber WEIR_SUBSCRIBER
\getenv route WEIR_ROUTE

-- On the publisher: check the tables, and describe them.

SELECT string_to_array(:'names', E'\n')::regclass[]::oid[] AS relids \gset
SET search_path = '';
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET sidecar.relids = :'relids';
SET sidecar.views = :'views';

DO $$
DECLARE
	views bool := current_setting('sidecar.views');
	root regclass;
	keyless regclass;
BEGIN
	IF current_setting('wal_level') <> 'logical' THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('the server of database "%s" needs wal_level = logical', current_database());
	END IF;

	FOREACH root IN ARRAY current_setting('sidecar.relids')::oid[] LOOP
		IF views AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = root AND tgname = 'weir_guard') THEN
			RAISE wrong_object_type USING MESSAGE = format('%s is not a continuous view', root);
		END IF;
		IF NOT EXISTS (SELECT FROM pg_class WHERE oid = root AND (relkind = 'p' OR relkind = 'r' AND
					   NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = root))) THEN
			RAISE wrong_object_type USING
				MESSAGE = format('%s is not a table, or has children by inheritance', root);
		END IF;

		SELECT c.oid INTO keyless FROM pg_class c
		WHERE (c.oid = root OR c.oid IN (SELECT part FROM pg_partition_tree(root) t (part)))
		  AND c.relreplident <> 'f'
		  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND
						  CASE c.relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END);
		IF FOUND THEN
			RAISE object_not_in_prerequisite_state USING
				MESSAGE = format('table %s has no replica identity', keyless),
				DETAIL = 'Once it was published, its updates and deletions would fail.',
				HINT = 'Give it a primary key, or REPLICA IDENTITY FULL.';
		END IF;
	END LOOP;
END $$;

SELECT jsonb_agg(jsonb_build_object(
	'schema', c.relnamespace::regnamespace,
	'name', c.oid::regclass,
	'key', (SELECT (SELECT string_agg(quote_ident(attname), ', ' ORDER BY place)
					FROM unnest(indkey) WITH ORDINALITY k (number, place)
					JOIN pg_attribute ON attrelid = c.oid AND attnum = number
					WHERE place <= indnkeyatts)
			FROM pg_index WHERE indrelid = c.oid AND indimmediate AND (indisreplident OR indisprimary)
			ORDER BY indisreplident DESC LIMIT 1),
	'columns', (SELECT jsonb_agg(jsonb_build_object(
					'name', attname,
					'type', format_type(atttypid, atttypmod),
					'clauses', concat(' COLLATE ' || nullif(attcollation, typcollation)::regcollation,
									  CASE WHEN attgenerated <> '' THEN
										format(' GENERATED ALWAYS AS (%s) STORED', pg_get_expr(adbin, adrelid))
									  END),
					'filled', attgenerated = '' AND (atthasdef OR attidentity <> ''),
					'old_value', (attmissingval::text::text[])[1]) ORDER BY attnum)
				FROM pg_attribute
				JOIN pg_type t ON t.oid = atttypid
				LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
				WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))) AS tables
FROM pg_class c WHERE c.oid = ANY (:'relids') \gset

-- On the subscriber: make the tables, or add the columns that they lack.

\connect -reuse-previous=off :subscriber
SET search_path = '';
SET sidecar.name = :'name';
SET sidecar.tables = :'tables';

DO $$
DECLARE
	tab record;
	col record;
	own_type text;
	stray name;
	subscribed bool;
	has_rows bool;
BEGIN
	FOR tab IN SELECT * FROM jsonb_to_recordset(current_setting('sidecar.tables')::jsonb)
						  AS (schema text, name text, key text, columns jsonb) LOOP
		IF to_regnamespace(tab.schema) IS NULL THEN
			EXECUTE format('CREATE SCHEMA %s', tab.schema);
		END IF;
		IF to_regclass(tab.name) IS NULL THEN
			EXECUTE format('CREATE TABLE %s (%s)', tab.name, concat_ws(', ',
				(SELECT string_agg(format('%I %s%s', c->>'name', c->>'type', c->>'clauses'), ', ')
				 FROM jsonb_array_elements(tab.columns) c),
				'PRIMARY KEY (' || tab.key || ')'));
			IF tab.key IS NULL THEN
				RAISE WARNING '% has no primary key, so each update or deletion will scan its copy', tab.name;
			END IF;
		END IF;

		subscribed := EXISTS (SELECT FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid
							  WHERE srrelid = tab.name::regclass AND subname = current_setting('sidecar.name'));
		EXECUTE format('SELECT EXISTS (TABLE %s)', tab.name) INTO has_rows;
		IF has_rows AND NOT subscribed THEN
			RAISE duplicate_table USING
				MESSAGE = format('table %s already has rows in database "%s"', tab.name, current_database()),
				HINT = 'Use another name, or empty the table if it is an old copy.';
		END IF;

		SELECT attname INTO stray FROM pg_attribute
		WHERE attrelid = tab.name::regclass AND attnum > 0 AND NOT attisdropped
		  AND NOT tab.columns @> jsonb_build_array(jsonb_build_object('name', attname));

		FOR col IN SELECT * FROM jsonb_to_recordset(tab.columns)
							  AS (name text, type text, clauses text, filled bool, old_value text) LOOP
			SELECT format_type(atttypid, atttypmod) INTO own_type FROM pg_attribute
			WHERE attrelid = tab.name::regclass AND attname = col.name;
			IF own_type <> col.type THEN
				RAISE WARNING 'column "%" of % is %, but % in its copy', col.name, tab.name, col.type, own_type;
			END IF;
			CONTINUE WHEN own_type IS NOT NULL;

			-- Replication does not carry what ALTER TABLE did to the rows that were there.  After
			-- "ADD c int DEFAULT 5" the catalog has their value; after "DEFAULT random()" it cannot.
			IF subscribed AND stray IS NOT NULL THEN
				RAISE object_not_in_prerequisite_state USING
					MESSAGE = format('column "%s" of %s may be "%s" renamed', col.name, tab.name, stray),
					HINT = 'Rename or drop the old column in the copy, or add the new one there.';
			ELSIF subscribed AND col.filled AND col.old_value IS NULL THEN
				RAISE object_not_in_prerequisite_state USING
					MESSAGE = format('cannot tell what column "%s" of %s holds in old rows', col.name, tab.name),
					HINT = 'Add it to the copy yourself.  Then an UPDATE of the original rows sends their values.';
			END IF;

			-- The default stays, for old rows that are still on their way.
			EXECUTE format('ALTER TABLE %s ADD %I %s%s%s', tab.name, col.name, col.type, col.clauses,
						   ' DEFAULT ' || quote_literal(col.old_value));
		END LOOP;
	END LOOP;
END $$;

-- On the publisher: publish them.

\connect -reuse-previous=off :publisher
BEGIN;
SELECT format('CREATE PUBLICATION %I WITH (publish_via_partition_root)', :'name')
WHERE NOT EXISTS (SELECT FROM pg_publication WHERE pubname = :'name') \gexec
SELECT format('ALTER PUBLICATION %I ADD TABLE %s', :'name', relid::regclass)
FROM (SELECT unnest(:'relids'::oid[])
	  EXCEPT
	  SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
	  WHERE pubname = :'name') missing (relid) \gexec
COMMIT;

-- On the subscriber: subscribe, and wait for the first copy.

\connect -reuse-previous=off :subscriber
SET statement_timeout = 0;
SET default_transaction_isolation = 'read committed';
SET sidecar.name = :'name';

SELECT EXISTS (SELECT FROM pg_subscription JOIN pg_database d ON d.oid = subdbid
			   WHERE subname = :'name' AND datname = current_database()) AS subscribed \gset
\if :subscribed
	ALTER SUBSCRIPTION :"name" REFRESH PUBLICATION;
\else
	CREATE SUBSCRIPTION :"name" CONNECTION :'route' PUBLICATION :"name";
\endif

DO $$
DECLARE
	subscription oid := (SELECT s.oid FROM pg_subscription s JOIN pg_database d ON d.oid = subdbid
						 WHERE subname = current_setting('sidecar.name') AND datname = current_database());
	errors bigint;
	errors_before bigint;
BEGIN
	WHILE EXISTS (SELECT FROM pg_subscription_rel WHERE srsubid = subscription AND srsubstate <> 'r') LOOP
		SELECT apply_error_count + sync_error_count INTO errors
		FROM pg_stat_subscription_stats WHERE subid = subscription;
		errors_before := coalesce(errors_before, errors);

		-- One may be from before the columns were added.
		IF errors > errors_before + 1 THEN
			RAISE object_not_in_prerequisite_state USING
				MESSAGE = format('subscription "%s" keeps failing', current_setting('sidecar.name')),
				DETAIL = 'It goes on trying, and meanwhile its slot holds WAL on the other server.',
				HINT = format('The log of the server of database "%s" has the cause.', current_database());
		END IF;
		PERFORM pg_sleep(0.1), pg_stat_clear_snapshot();
		COMMIT;
	END LOOP;
END $$;

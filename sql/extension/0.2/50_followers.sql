
-- The views that read each table's log, and which of its columns: see source/followers.c.
CREATE TABLE weir_internal.followers (
	log bigint,
	reader bigint,
	stored_column bigint,	-- from 1; each view also has a row with 0
	PRIMARY KEY (log, reader, stored_column)
);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.followers', '');

-- A view's query and options are internal views that belong to its table, so pg_depend knows every
-- relation that they name.  What the options name and the view does not read is its sink.
CREATE OR REPLACE VIEW weir.edges WITH (security_barrier) AS
	WITH RECURSIVE rule_uses AS NOT MATERIALIZED (
		SELECT rule.ev_class AS user_id, used.refobjid AS used_id
		FROM pg_catalog.pg_rewrite rule
		JOIN pg_catalog.pg_depend used
			ON used.classid = 'pg_catalog.pg_rewrite'::regclass AND used.objid = rule.oid
		WHERE rule.ev_type = '1' AND used.refclassid = 'pg_catalog.pg_class'::regclass
			AND used.refobjid <> rule.ev_class
	), uses (view_id, used_id, by_query) AS (
		SELECT result.oid, used_id, pg_catalog.starts_with(part.relname, 'query_')
		FROM pg_catalog.pg_class part
		JOIN pg_catalog.pg_depend whole
			ON whole.classid = 'pg_catalog.pg_class'::regclass AND whole.objid = part.oid
			AND whole.refclassid = whole.classid AND whole.deptype = 'i'
		JOIN pg_catalog.pg_class result ON result.oid = whole.refobjid
		JOIN rule_uses ON user_id = part.oid
		WHERE part.relnamespace = 'weir_internal'::regnamespace AND part.relkind = 'v'
			AND (pg_catalog.pg_has_role(result.relowner, 'USAGE')
				 OR pg_catalog.has_any_column_privilege(result.oid, 'SELECT'))
		UNION
		SELECT view_id, rule_uses.used_id, true
		FROM uses
		JOIN pg_catalog.pg_class plain ON plain.oid = uses.used_id AND plain.relkind = 'v'
		JOIN rule_uses ON user_id = plain.oid
		WHERE by_query
	), kinds AS (
		SELECT view_id, used_id, CASE
			WHEN EXISTS (SELECT FROM weir_internal.logs
						 LEFT JOIN weir_internal.followers ON followers.log = logs.id
						 JOIN weir_internal.progress
							 ON progress.id = COALESCE(followers.reader, logs.reader)
						 WHERE logs.relation = used_id AND progress.relation = view_id) THEN 'input'
			WHEN NOT by_query THEN 'sink'
			WHEN EXISTS (SELECT FROM weir_internal.logs
						 WHERE relation = used_id AND reader = 0) THEN 'input'
			WHEN relkind IN ('r', 'p', 'f', 'm') THEN 'lookup' END AS kind
		FROM uses JOIN pg_catalog.pg_class ON pg_class.oid = used_id
	)
	SELECT DISTINCT
		CASE kind WHEN 'sink' THEN view_id ELSE used_id END::regclass AS upstream,
		CASE kind WHEN 'sink' THEN used_id ELSE view_id END::regclass AS downstream,
		kind
	FROM kinds WHERE kind IS NOT NULL;

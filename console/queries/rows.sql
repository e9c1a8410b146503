-- Writes the query for a view's newest rows and its chart, in the columns that the role may read.
-- $2 names the column to draw and $3 the one to split it by.  An empty name means none, and with
-- NULL or an unknown one the choice is made here, by what weir.describe says.
--
-- The cost does not grow with the table.  Of one over 8 MB, the scope that is read is
--   index       the newest 100,000 rows, if an index gives them in order of time; or else
--   partitions  the newest partitions, until they make 8 MB; or else
--   tail        the last 8 MB; or for a role that may not use ctid,
--   head        the first 20,000 rows.
-- Values go through their output functions, as a cast could be a function of the view's owner.
WITH target AS (SELECT view FROM weir.views WHERE view = $1::oid),
columns AS (
	SELECT attnum, attname, role, combine, base,
		format('CASE num_nulls(c%1$s) WHEN 0 THEN concat(c%1$s) END', attnum) AS as_text,
		CASE WHEN base = ANY ('{timestamptz, timestamp, date}'::regtype[]) THEN 'time'
			WHEN base = ANY ('{int2, int4, int8, float4, float8, numeric}'::regtype[]) THEN 'number'
			ELSE 'text' END AS kind
	FROM target
	CROSS JOIN weir.describe(view)
	JOIN pg_attribute ON (attrelid, attname) = (view, name)
	JOIN pg_type ON pg_type.oid = atttypid
	CROSS JOIN coalesce(nullif(typbasetype, 0), atttypid) base
	WHERE has_column_privilege(attrelid, attnum, 'SELECT')
), shape AS (
	SELECT bool_or(role IN ('key', 'measure')) AS is_summary FROM columns
), clock AS (
	-- Without event time, a timestamp serves if it is a key, or if the rows are plain events.
	SELECT columns.* FROM columns, shape
	WHERE role = 'time' OR kind = 'time' AND (role = 'key' OR NOT is_summary)
	ORDER BY role = 'time' DESC, attnum LIMIT 1
), others AS (
	TABLE columns EXCEPT TABLE clock
), measure AS (
	-- Plain events without a time are counted.
	SELECT others.* FROM others, shape
	WHERE kind = 'number' AND $2::text IS DISTINCT FROM ''
		AND (attname = $2 OR role <> 'key' AND (is_summary OR EXISTS (TABLE clock)))
	ORDER BY (attname = $2) IS TRUE DESC, role = 'measure' DESC, attnum DESC LIMIT 1
), usual_split AS (
	SELECT * FROM others WHERE role = 'key'
	UNION ALL
	(SELECT * FROM others
	 WHERE role = 'value' AND kind = 'text' AND NOT EXISTS (SELECT FROM others WHERE role = 'key')
	 ORDER BY attnum LIMIT 1)
), split AS (
	SELECT * FROM others WHERE attname = $3::text
	UNION ALL
	SELECT * FROM usual_split
	WHERE $3 IS DISTINCT FROM '' AND NOT EXISTS (SELECT FROM others WHERE attname = $3)
), partitions AS (
	SELECT pg_relation_size(oid) AS bytes,
		nullif(substring(pg_get_expr(relpartbound, oid) FROM $$FROM \('?([^')]+)$$), 'MINVALUE') AS start
	FROM target JOIN pg_inherits ON inhparent = view JOIN pg_class ON oid = inhrelid
	WHERE relispartition
), newest_partitions AS (
	SELECT start, sum(bytes) OVER (ORDER BY CASE WHEN start ~ '^-?\d+$' THEN start::numeric
		ELSE extract(epoch FROM start::timestamptz) END DESC) AS bytes
	FROM partitions WHERE start IS NOT NULL
), facts AS (
	SELECT view, clock.attname AS clock, clock.kind AS clock_kind,
		has_table_privilege(view, 'SELECT') AS has_ctid,
		EXISTS (TABLE partitions) AS is_partitioned,
		(coalesce((SELECT sum(bytes)::bigint FROM partitions), pg_relation_size(view)) - 8 * 1024 * 1024)
			/ current_setting('block_size')::int AS skipped,
		(SELECT start FROM newest_partitions, pg_partitioned_table
		 WHERE bytes >= 8 * 1024 * 1024 AND partrelid = view AND partattrs[0] = clock.attnum
		 ORDER BY bytes LIMIT 1) AS start,
		(SELECT bool_or(indoption[0] IN (0, 3))	-- ASC NULLS LAST, or its reverse
		 FROM pg_index
		 WHERE indrelid = view AND indkey[0] = clock.attnum AND indisvalid AND indpred IS NULL
			AND pg_index_column_has_property(indexrelid, 1, 'orderable')) AS index_has_nulls_first
	FROM target LEFT JOIN clock ON true
), choice AS (
	SELECT *, CASE WHEN skipped <= 0 THEN 'all'
		WHEN index_has_nulls_first IS NOT NULL THEN 'index'
		WHEN start IS NOT NULL THEN 'partitions'
		WHEN has_ctid AND NOT is_partitioned THEN 'tail' ELSE 'head' END AS scope
	FROM facts
)
SELECT format($$
	WITH source AS NOT MATERIALIZED (SELECT %2$s AS time, %3$s %4$s FROM %5$s %6$s),
	reach AS (
		SELECT %10$L IN ('tail', 'head') OR %10$L = 'index' AND count(*) = 100000 AS is_cut,
			min(time) AS oldest, max(time) AS newest, count(*) FILTER (WHERE NOT (%11$s)) AS timeless
		FROM source
	), times AS (
		-- Where the scope ends, it may hold only some rows of the oldest time.
		SELECT DISTINCT time FROM source
		WHERE time IS NOT NULL AND %11$s
			AND time IS DISTINCT FROM (SELECT oldest FROM reach WHERE is_cut AND oldest < newest)
		ORDER BY time DESC LIMIT 501
	), points AS (
		SELECT time, ARRAY[%8$s]::text[] COLLATE "C" AS series, %9$s AS value, count(*) AS nrows
		FROM source
		WHERE %11$s AND (time >= (SELECT min(time) FROM (TABLE times ORDER BY 1 DESC LIMIT 500) drawn)
			OR time IS NULL)
		GROUP BY 1, 2
	), finite AS NOT MATERIALIZED (
		SELECT * FROM points WHERE abs(value) < 1e300
	), sizes AS (%13$s),
	largest AS (SELECT series FROM sizes ORDER BY size DESC, series LIMIT %14$s)
	SELECT json_build_object(
		'view', %1$L::json,
		'rows', ARRAY(
			SELECT to_json(ARRAY[%7$s]::text[])
			FROM (SELECT * FROM source ORDER BY time DESC NULLS LAST, written DESC, place DESC LIMIT 51) newest),
		'points', ARRAY(
			SELECT json_build_object('x', %12$s, 'time', concat(time), 'value', value,
				'series', ARRAY(SELECT left(unnest(series), 300)), 'whole', md5(series::text))
			FROM finite WHERE series IN (TABLE largest) ORDER BY finite.time, abs(value) DESC, series),
		'nseries', (SELECT count(*) FROM sizes),
		'isMerged', EXISTS (SELECT FROM points WHERE nrows > 1),
		'isCut', (SELECT is_cut AND (%10$L <> 'index' OR oldest = newest) FROM reach),
		'hasOlder', (SELECT count(*) > 500 FROM times),
		'unfit', (SELECT timeless FROM reach)
			+ (SELECT coalesce(sum(nrows), 0) FROM points WHERE abs(value) >= 1e300))
	$$,
	json_build_object(
		'columns', ARRAY(SELECT json_build_object('name', attname, 'kind', kind, 'role', role)
						 FROM columns ORDER BY attnum),
		'clock', (SELECT json_build_object('name', attname, 'kind', kind, 'zone',
					CASE base WHEN 'timestamptz'::regtype THEN current_setting('TimeZone') END) FROM clock),
		'measure', (SELECT json_build_object('name', attname, 'combine', combine) FROM measure),
		'split', ARRAY(SELECT attname FROM split ORDER BY attnum),
		'usualSplit', ARRAY(SELECT attname FROM usual_split ORDER BY attnum),
		'scope', scope, 'isOrdered', has_ctid OR clock IS NOT NULL),
	coalesce(quote_ident(clock), 'NULL::int'),
	CASE WHEN has_ctid THEN '-age(xmin) AS written, ctid AS place' ELSE '0 AS written, 0 AS place' END,
	(SELECT string_agg(format(', %I AS c%s', attname, attnum), '') FROM columns),
	concat(CASE WHEN NOT is_partitioned THEN 'ONLY ' END, view),
	CASE scope
		WHEN 'index' THEN format('WHERE %I IS NOT NULL ORDER BY 1 DESC %s LIMIT 100000', clock,
								 CASE WHEN NOT index_has_nulls_first THEN 'NULLS LAST' END)
		WHEN 'partitions' THEN format('WHERE %I >= %L', clock, start)
		WHEN 'tail' THEN format('WHERE ctid >= ''(%s,0)''', skipped)
		WHEN 'head' THEN 'LIMIT 20000' END,
	(SELECT string_agg(format('left(%s, 300)', as_text), ', ' ORDER BY attnum) FROM columns),
	(SELECT string_agg(as_text, ', ' ORDER BY attnum) FROM split),
	-- Of values that cannot be combined, one is shown that is really there: the greatest.
	coalesce((SELECT format('%s(c%s::numeric)', coalesce(combine, 'max'), attnum) FROM measure),
			 'count(*)::numeric'),
	scope,
	CASE WHEN clock IS NULL THEN 'true' WHEN clock_kind = 'time' THEN 'isfinite(time) IS TRUE'
		ELSE 'time IS NOT NULL' END,
	CASE clock_kind WHEN 'time' THEN 'extract(epoch FROM time)' WHEN 'number' THEN 'time::numeric'
		ELSE 'dense_rank() OVER (ORDER BY time)' END,
	CASE WHEN clock IS NULL THEN 'SELECT series, abs(value) AS size FROM finite'
		ELSE 'SELECT series, max(abs(value)) AS size FROM finite GROUP BY 1' END,
	CASE WHEN clock IS NULL THEN 10 ELSE 8 END
) AS next_query
FROM choice

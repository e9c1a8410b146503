-- Every source, stream and view that the role may see, the tables around them, and the edges.
-- The page makes a rate of "total", which grows for as long as "resets" stays the same.  For a view
-- it is the count that ANALYZE resets, since the others include the writes of steps that failed.
-- Nothing here waits for a lock on a view.
WITH streams AS (TABLE weir.streams),
sources AS (TABLE weir.sources),
views AS (
	SELECT view, status, backlog, lag, backfill, state_bytes, rejected, waiting_for, error, pid
	FROM weir.views
), links AS (
	SELECT upstream::oid::text, downstream::oid::text, kind FROM weir.edges
	UNION ALL
	SELECT 'source' || id, stream::oid::text, 'input' FROM sources WHERE kind <> 'kafka_sink'
	UNION ALL
	SELECT stream::oid::text, 'source' || id, 'sink' FROM sources WHERE kind = 'kafka_sink'
), relations (id, facts) AS (
	SELECT stream::oid, jsonb_build_object(
		'kind', 'stream', 'total', events, 'late', late, 'outliers', outliers,
		'watermark', coalesce(watermark::text, watermark_int::text), 'bytes', retained_bytes,
		'rejected', (SELECT count(*) FROM (
			SELECT FROM weir.rejects WHERE relation = stream LIMIT 1000) counted))
	FROM streams
	UNION ALL
	SELECT view::oid, jsonb_build_object(
		'kind', 'view', 'status', status, 'backlog', backlog, 'lag', extract(epoch FROM lag),
		'backfill', backfill, 'bytes', state_bytes, 'rejected', rejected, 'waiting', waiting_for,
		'error', error, 'pid', pid, 'total', total, 'resets', resets)
	FROM views, LATERAL (
		SELECT sum(pg_stat_get_mod_since_analyze(part)) AS total,
			sum(pg_stat_get_analyze_count(part) + pg_stat_get_autoanalyze_count(part)) AS resets
		FROM (SELECT view::oid UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = view) parts (part)
	) writes
	UNION ALL
	SELECT id, '{"kind": "table"}' FROM (
		SELECT unnest(ARRAY[upstream, downstream])::oid FROM links WHERE upstream !~ '^source'
		UNION SELECT stream FROM sources
		EXCEPT SELECT stream FROM streams
		EXCEPT SELECT view FROM views) others (id)
), nodes (node) AS (
	SELECT facts || jsonb_build_object(
		'id', id::text, 'name', concat_ws('.', nullif(nspname, 'public'), relname),
		'qualified', nspname || '.' || relname)
	FROM relations
	JOIN pg_class ON pg_class.oid = id
	JOIN pg_namespace ON pg_namespace.oid = relnamespace
	UNION ALL
	SELECT jsonb_build_object(
		'id', 'source' || id, 'kind', 'source', 'method', kind, 'status', status, 'total', events,
		'name', coalesce(channel, (SELECT relname FROM pg_class WHERE oid = relation), kind),
		'position', position, 'error', error, 'unmatched', unmatched, 'expired', expired,
		'unsent', unsent)
	FROM sources
)
SELECT json_build_object(
	'database', current_database(),
	'role', current_user,
	'zone', current_setting('TimeZone'),
	'now', extract(epoch FROM clock_timestamp()),
	'nodes', ARRAY(SELECT node FROM nodes ORDER BY node ->> 'name', node ->> 'id'),
	'edges', ARRAY(SELECT links FROM links ORDER BY upstream, downstream))

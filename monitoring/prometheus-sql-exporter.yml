# Weir's metrics, for Debian's prometheus-sql-exporter.  See docs/operations/monitoring.md.
#
# Each query makes the metric sql_NAME, with one series for each row and value.  The label "col"
# names the value, and "host" and "database" the connection.
jobs:
  - name: weir
    interval: 15s
    # One for each database that has the extension.
    connections:
      - postgres://postgres@/postgres?sslmode=disable&search_path=pg_catalog&statement_timeout=10s
    queries:
      - name: weir_clock
        help: The server's time when it last answered, in seconds since 1970
        values: [seconds]
        query: SELECT extract(epoch FROM now())::float8 AS seconds

      - name: weir_view
        help: How each continuous view is keeping up
        labels: [view]
        values: [lag_seconds, backlog, backfill, state_bytes, rejected, steps]
        allow_zero_rows: true
        query: |
          SELECT view::text,
                 coalesce(extract(epoch FROM lag), 0)::float8 AS lag_seconds,
                 coalesce(backlog, 0)::float8 AS backlog,
                 coalesce(backfill, 1) AS backfill,
                 coalesce(state_bytes, 0)::float8 AS state_bytes,
                 coalesce(rejected, 0)::float8 AS rejected,
                 coalesce(steps, 0)::float8 AS steps
          FROM weir.views

      - name: weir_view_status
        help: 1 for the status that a continuous view has, and 0 for the others
        labels: [view]
        values: [running, paused, retrying, stopped]
        allow_zero_rows: true
        query: |
          SELECT view::text,
                 (status = 'running')::int AS running,
                 (status = 'paused')::int AS paused,
                 (status = 'retrying')::int AS retrying,
                 (status = 'stopped')::int AS stopped
          FROM weir.views

      - name: weir_stream
        help: The events that each stream has taken, and the size of its log
        labels: [stream]
        values: [events, late, outliers, retained_bytes]
        allow_zero_rows: true
        query: SELECT stream::text, events, late, outliers, retained_bytes FROM weir.streams

      - name: weir_source
        help: The events that each source has written, whether it is failing, and what a Kafka sink has yet to send
        labels: [id, stream, kind]
        values: [events, failing, unsent]
        allow_zero_rows: true
        query: |
          SELECT id::text, stream::text, kind, events, (status <> 'running')::int AS failing,
                 coalesce(unsent, 0) AS unsent
          FROM weir.sources

      - name: weir_rejects
        help: Rejects of each stream and view in the last five minutes, where there were any
        labels: [relation, reason]
        values: [recent]
        allow_zero_rows: true
        query: |
          SELECT relation::text, reason, count(*) AS recent
          FROM weir.rejects
          WHERE at > now() - interval '5 minutes'
          GROUP BY 1, 2

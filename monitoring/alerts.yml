# Prometheus rules on the metrics of prometheus-sql-exporter.yml.  See docs/operations/monitoring.md.
groups:
  - name: weir
    rules:
      - alert: WeirViewLagging
        expr: >-
          sql_weir_view{col="lag_seconds"} > 60
          and ignoring (col) sql_weir_view_status{col="running"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.view }} in {{ $labels.database }} is over a minute behind"
          description: weir.explain() shows where its time goes, and weir.views what it waits for.

      - alert: WeirViewStopped
        expr: sql_weir_view_status{col="stopped"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.view }} in {{ $labels.database }} has stopped"
          description: Mend the error that weir.views shows, and call weir.resume().

      - alert: WeirViewRetrying
        expr: sql_weir_view_status{col="retrying"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.view }} in {{ $labels.database }} keeps failing"
          description: It goes on by itself once the error that weir.views shows is gone.

      - alert: WeirViewPaused
        expr: sql_weir_view_status{col="paused"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.view }} in {{ $labels.database }} has been paused for an hour"
          description: The logs that it reads grow until weir.resume() is called.

      - alert: WeirRejects
        expr: sql_weir_rejects > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.relation }} in {{ $labels.database }} rejects events ({{ $labels.reason }})"
          description: They are in weir.rejects.

      - alert: WeirSourceFailing
        expr: sql_weir_source{col="failing"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A source of {{ $labels.stream }} in {{ $labels.database }} keeps failing"
          description: weir.sources shows the error.

      - alert: WeirSinkBehind
        expr: sql_weir_source{col="unsent"} > 100000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A Kafka sink of {{ $labels.stream }} in {{ $labels.database }} does not keep up"
          description: Its unsent messages take disk space until they are sent or the sink is dropped.

      # When its queries fail, the exporter goes on serving their last results.
      - alert: WeirMetricsStale
        expr: time() - sql_weir_clock > 120 or absent(sql_weir_clock)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Weir's metrics are old or missing
          description: Check the exporter and its connection.

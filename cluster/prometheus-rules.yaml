# Alerts on the metrics of `export.prometheus`. List this file under `rule_files`.
groups:
  - name: daskshap
    rules:
      - alert: DaskshapIncident
        expr: daskshap_incident{pages="true"} == 1
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.name }}: {{ $labels.subject }} has an open incident ({{ $labels.kind }})"
      # A run that fails exports nothing, so it shows as a success that grows old.
      - alert: DaskshapNoGoodRun
        expr: time() - daskshap_last_success_timestamp_seconds > 26 * 3600
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.name }} has had no good run for {{ $value | humanizeDuration }}"
      - alert: DaskshapNoNewRows
        expr: time() - daskshap_newest_row_timestamp_seconds > 3 * 86400
        labels:
          severity: warning
        annotations:
          summary: "The newest row of {{ $labels.name }} is {{ $value | humanizeDuration }} old"

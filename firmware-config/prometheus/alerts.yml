# Example alert rules. They expect the appliances to be scraped as the job "edge-inspect".
groups:
  - name: edge-inspect
    rules:
      - alert: BoxDown
        expr: up{job="edge-inspect"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not respond"
      - alert: NotInspecting
        expr: edge_inspect_camera_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Camera {{ $labels.camera }} of {{ $labels.instance }} is not inspecting"
      - alert: FrequentGaps
        expr: increase(edge_inspect_gaps_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} of {{ $labels.instance }} has frequent gaps: {{ $labels.cause }}"
      - alert: LineDataStale
        expr: edge_inspect_line_data_stale == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} no longer receives the line's length or speed"
      - alert: PlantLinkDown
        expr: edge_inspect_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.link }} link of {{ $labels.instance }} is down"
      - alert: OutboxBacklog
        expr: edge_inspect_outbox_messages > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The MQTT outbox has a backlog on {{ $labels.instance }}"
      - alert: LampFading
        expr: >-
          avg_over_time(edge_inspect_brightness[1d])
          < 0.7 * avg_over_time(edge_inspect_brightness[1d] offset 7d)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} of {{ $labels.instance }} is darker than a week ago"
      - alert: NeedsAttention
        expr: edge_inspect_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem: see the console's System view"

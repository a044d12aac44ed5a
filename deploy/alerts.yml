# Prometheus rules for kvd. They expect its nodes to be scraped as the job "kvd".
groups:
  - name: kvd
    rules:
      - alert: KvdNodeNotServing
        expr: up{job="kvd"} == 0 or kvd_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped, or can serve no key. See its /readyz and its log."

      - alert: KvdMemberDown
        expr: min by (job, member) (kvd_member_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Peers cannot reach {{ $labels.member }}. Start it, replace it or remove it."

      - alert: KvdNoMajority
        expr: kvd_warnings{code="no-majority"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach most members. Bring them back, or mend the network."

      - alert: KvdRequestsFail
        expr: |
          sum by (job, instance) (rate(kvd_request_duration_seconds_count{outcome=~"failed|unknown"}[5m]))
            / sum by (job, instance) (rate(kvd_request_duration_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests. See kvd status."

      - alert: KvdTurnsClientsAway
        expr: |
          sum by (job, instance) (rate(kvd_http_responses_total{code=~"5.."}[5m]))
            / sum by (job, instance) (rate(kvd_http_responses_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of HTTP requests with 5xx. It may be overloaded."

      - alert: KvdSlowDisk
        expr: histogram_quantile(0.99, rate(kvd_fsync_duration_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One sync in 100 on {{ $labels.instance }} takes {{ $value | humanizeDuration }}. Check its disk."

      - alert: KvdDiskFilling
        expr: predict_linear(kvd_disk_free_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At this pace the disk of {{ $labels.instance }} is full within a day. Add space or nodes."

      - alert: KvdDiskNearlyFull
        expr: kvd_warnings{code="disk-nearly-full"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new values. Free space on its disk."

      - alert: KvdDamagedRecords
        expr: kvd_damaged_records > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} records that it cannot mend. See kvd status, and check its disk."

      - alert: KvdClocksDiffer
        expr: abs(kvd_clock_offset_seconds) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clocks of {{ $labels.instance }} and {{ $labels.member }} are {{ $value | humanizeDuration }} apart. Synchronise them."

      - alert: KvdMoveStalled
        expr: min_over_time(kvd_move_copies_left[30m]) > 0 and changes(kvd_move_copies_left[30m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The move has completed no copy for half an hour. kvd status says what it waits for."

      - alert: KvdSweepsStopped
        expr: kvd_sweep_age_seconds > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "No sweep has finished for {{ $value | humanizeDuration }}, so deleted data keeps its space. See kvd status."

      - alert: KvdCertificateExpires
        expr: kvd_certificate_expiry_timestamp_seconds - time() < 30 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The HTTPS certificate of {{ $labels.instance }} has under 30 days left. Renew it, as with kvd init --renew."

      - alert: KvdWarning
        expr: kvd_warnings{code!~"member-down|no-majority|disk-nearly-full|damaged-records"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has warned of {{ $labels.code }} for half an hour. See kvd status."

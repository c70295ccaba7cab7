# Is the monitor itself working? These fire sooner than the alerts that they would cause, and go on a
# little longer, so that Alertmanager can hold those back.
groups:
  - name: streameval-daemon
    rules:
      - alert: StreamevalDown
        expr: up{job=~"streameval.*"} == 0 or absent(up{job=~"streameval.*"})
        for: 2m
        keep_firing_for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            streameval is not answering{{ with $labels.instance }} at {{ . }}{{ end }},
            so nothing is watching its forecasts.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevaldown'

      - alert: StreamevalBrokerLost
        expr: streameval_broker_connected == 0 or increase(streameval_broker_reconnects_total[5m]) >= 5
        for: 2m
        keep_firing_for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            streameval at {{ $labels.instance }} has lost its broker, or keeps losing it, so its figures are
            not current.
          page_url: &page '{{ or $labels.page (print "http://" $labels.instance) }}/'
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalbrokerlost'

      - alert: StreamevalBrokerDropping
        expr: increase(streameval_broker_dropped_messages_total[10m]) > 0
        for: 1m
        keep_firing_for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The broker of {{ $labels.instance }} is throwing messages away, so prices or forecasts may be
            missing from the figures.
          page_url: *page
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalbrokerdropping'

      # More than half a minute's messages, at whatever rate they come, and not getting fewer.
      - alert: StreamevalBacklogGrowing
        expr: |
          streameval_unprocessed_messages > 30 * rate(streameval_messages_total[5m])
            >= streameval_unprocessed_messages offset 2m
        for: 3m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            streameval at {{ $labels.instance }} is falling behind its feed: {{ humanize $value }} messages
            are waiting, so its figures are late.
          page_url: *page
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalbackloggrowing'

      - alert: StreamevalDiskFull
        expr: streameval_disk_full == 1
        for: 30s
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The disk of streameval at {{ $labels.instance }} is full, and it has stopped taking messages.
          page_url: *page
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevaldiskfull'

      - alert: StreamevalDamagedFiles
        expr: streameval_damaged_files > 0
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: >-
            streameval at {{ $labels.instance }} has set damaged state files aside, so its figures may lack
            some history.
          page_url: *page
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevaldamagedfiles'

      # The other kinds need nobody's attention at once, or have an alert of their own.
      - alert: StreamevalProblem
        expr: streameval_problem{kind=~"memory|unwritable|clash"} == 1
        for: 2m
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: >-
            streameval at {{ $labels.instance }} has a problem of the kind {{ $labels.kind }}, so figures may be
            missing or wrong. Its page says more.
          page_url: *page
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalproblem'

  - name: streameval-shards
    rules:
      - record: job_shards:streameval_shards:count
        expr: count by (job, shards) (group by (job, shards, shard) (streameval_shard_info))

      # PromQL cannot read a label as a number, so count_values turns the count into a label to compare.
      # Workers that were not told the total are held to the shards of the last day.
      - alert: StreamevalShardMissing
        expr: |
          job_shards:streameval_shards:count{shards!=""}
            unless on (job, shards) count_values by (job) ("shards", job_shards:streameval_shards:count)
          or
          job_shards:streameval_shards:count{shards=""} < max_over_time(job_shards:streameval_shards:count[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            A shard has no worker ({{ $value }}{{ with $labels.shards }} of {{ . }}{{ end }} running),
            so nothing is watching its symbols.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalshardmissing'

      # Long enough to let old and new workers overlap while the number of shards changes.
      - alert: StreamevalSymbolOnTwoWorkers
        expr: count by (job, symbol) (streameval_pending_forecasts) > 1
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.symbol }} is on {{ $value }} workers. Each may see only part of its prices and forecasts,
            so its figures cannot be trusted.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalsymbolontwoworkers'

rule_files: [../rules/*.yml]
group_eval_order: [streameval-daemon, streameval-shards, streameval-feed, streameval-alarm, streameval-accuracy]
tests:
  - name: a daemon is down, but not for a restart, and other jobs are not ours
    interval: 1m
    input_series:
      - {series: 'up{job="streameval",instance="dead"}', values: 1 0x9}
      - {series: 'up{job="streameval-test",instance="restarted"}', values: 1 0 1x8}
      - {series: 'up{job="node",instance="other"}', values: 0x10}
    promql_expr_test:
      - expr: &ever group by (alertname, instance, symbol, job) (max_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 10m
        exp_samples: [{labels: '{alertname="StreamevalDown",job="streameval",instance="dead"}', value: 1}]

  - name: having no target at all is also down
    interval: 1m
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamevalDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: streameval is not answering, so nothing is watching its forecasts.
              runbook_url: docs/runbook.md#streamevaldown

  - name: the broker is lost, or lost over and over, but not for one blip
    interval: 1m
    input_series:
      - &up {series: 'up{job="streameval"}', values: 1x60}
      - {series: 'streameval_broker_connected{instance="lost"}', values: 1 0x9}
      - {series: 'streameval_broker_connected{instance="flapping"}', values: 1x10}
      - {series: 'streameval_broker_reconnects_total{instance="flapping"}', values: 0+4x10}
      - {series: 'streameval_broker_connected{instance="blip"}', values: 1 0 1x8}
      - {series: 'streameval_broker_reconnects_total{instance="blip"}', values: 0 0 1x8}
    promql_expr_test:
      - expr: *ever
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StreamevalBrokerLost",instance="lost"}', value: 1}
          - {labels: '{alertname="StreamevalBrokerLost",instance="flapping"}', value: 1}

  - name: the broker drops messages now, rather than having done so once
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_broker_dropped_messages_total{instance="now"}', values: 0x4 70x5}
      - {series: 'streameval_broker_dropped_messages_total{instance="long_ago"}', values: 70x4 0x5}
    promql_expr_test:
      - expr: *ever
        eval_time: 10m
        exp_samples: [{labels: '{alertname="StreamevalBrokerDropping",instance="now"}', value: 1}]

  - name: a backlog grows or is stuck, rather than being one batch or draining
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_unprocessed_messages{instance="growing"}', values: 0+200000x20}
      - {series: 'streameval_messages_total{instance="growing"}', values: 0+1200000x20}
      - {series: 'streameval_unprocessed_messages{instance="stuck"}', values: 0 2x19}
      - {series: 'streameval_messages_total{instance="stuck"}', values: 0 2x19}
      - {series: 'streameval_unprocessed_messages{instance="busy"}', values: 9000+100x20}
      - {series: 'streameval_messages_total{instance="busy"}', values: 0+1200000x20}
      - {series: 'streameval_unprocessed_messages{instance="draining"}', values: 900000-40000x20}
      - {series: 'streameval_messages_total{instance="draining"}', values: 0+600x20}
    promql_expr_test:
      - expr: *ever
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamevalBacklogGrowing",instance="growing"}', value: 1}
          - {labels: '{alertname="StreamevalBacklogGrowing",instance="stuck"}', value: 1}

  - name: a full disk and damaged files
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_disk_full{instance="full"}', values: 1x5}
      - {series: 'streameval_damaged_files{instance="full"}', values: 0x5}
      - {series: 'streameval_disk_full{instance="damaged"}', values: 0x5}
      - {series: 'streameval_damaged_files{instance="damaged"}', values: 2x5}
    promql_expr_test:
      - expr: *ever
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="StreamevalDiskFull",instance="full"}', value: 1}
          - {labels: '{alertname="StreamevalDamagedFiles",instance="damaged"}', value: 1}

  - name: symbols do not fit in memory, but a history that has filled its room is no fault
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_problem{instance="small",kind="memory"}', values: 1x5}
      - {series: 'streameval_problem{instance="old",kind="history"}', values: 1x5}
    promql_expr_test:
      - expr: *ever
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StreamevalProblem",instance="small"}', value: 1}]

  - name: a shard is missing, with or without --shards, but not for a restart or a change in their number
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_shard_info{job="never_started",shard="0",shards="2"}', values: 1x20}
      - {series: 'streameval_shard_info{job="doubled",instance="a",shard="0",shards="2"}', values: 1x20}
      - {series: 'streameval_shard_info{job="doubled",instance="b",shard="0",shards="2"}', values: 1x20}
      - {series: 'streameval_shard_info{job="untold",shard="0"}', values: 1x20}
      - {series: 'streameval_shard_info{job="untold",shard="1"}', values: 1x4 stale}
      - {series: 'streameval_shard_info{job="restarted",shard="0",shards="2"}', values: 1x20}
      - {series: 'streameval_shard_info{job="restarted",shard="1",shards="2"}', values: 1x4 stale _ 1x13}
      - {series: 'streameval_shard_info{job="resharded",shard="0",shards="2"}', values: 1x9 stale}
      - {series: 'streameval_shard_info{job="resharded",shard="1",shards="2"}', values: 1x9 stale}
      - {series: 'streameval_shard_info{job="resharded",shard="0",shards="1"}', values: _ _ 1x18}
    promql_expr_test:
      - expr: *ever
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamevalShardMissing",job="never_started"}', value: 1}
          - {labels: '{alertname="StreamevalShardMissing",job="doubled"}', value: 1}
          - {labels: '{alertname="StreamevalShardMissing",job="untold"}', value: 1}

  - name: a symbol is on two workers of one installation, whose stale copy is not a stop in prices
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_pending_forecasts{job="live",instance="a",symbol="split"}', values: 0x30}
      - {series: 'streameval_pending_forecasts{job="live",instance="b",symbol="split"}', values: 9x30}
      - {series: 'streameval_last_price_timestamp_seconds{job="live",instance="a",symbol="split"}', values: 0+60x30}
      - {series: 'streameval_last_price_timestamp_seconds{job="live",instance="b",symbol="split"}', values: 0x30}
      - {series: 'streameval_price_interval_seconds{job="live",instance="b",symbol="split"}', values: 60x30}
      - {series: 'streameval_pending_forecasts{job="live",instance="a",symbol="moved"}', values: 0x9 stale}
      - {series: 'streameval_pending_forecasts{job="live",instance="b",symbol="moved"}', values: _ _ 0x28}
      - {series: 'streameval_pending_forecasts{job="test",instance="c",symbol="moved"}', values: 0x30}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples: [{labels: '{alertname="StreamevalSymbolOnTwoWorkers",job="live",symbol="split"}', value: 1}]

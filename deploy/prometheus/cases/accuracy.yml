# promtool test rules deploy/prometheus/cases/*.yml
#
# A sample a minute. Most checks list every alert that is firing, so whatever a case leaves out stays quiet.
rule_files: [../rules/*.yml]
group_eval_order: [streameval-daemon, streameval-shards, streameval-feed, streameval-alarm, streameval-accuracy]
tests:
  - name: degraded is one alert, while its horizons come and go, and its link escapes names
    interval: 1m
    external_labels: {runbook: https://example.com/runbook}
    input_series:
      - &up {series: 'up{job="streameval",instance="w:1"}', values: 1x400}
      - {series: 'streameval_degraded{instance="w:1",symbol="S&P 500/\"é\"",model="a+b",horizon="1m"}', values: 1x5 0x24}
      - {series: 'streameval_degraded{instance="w:1",symbol="S&P 500/\"é\"",model="a+b",horizon="5m"}', values: 0x4 1x4 0x20}
      - {series: 'streameval_degraded{instance="w:1",symbol="X",model="healthy",horizon="1m"}', values: 0x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: StreamevalDegraded
        exp_alerts:
          - exp_labels: {severity: critical, instance: "w:1", symbol: 'S&P 500/"é"', model: a+b}
            exp_annotations:
              summary: >-
                a+b has gone bad on S&P 500/"é": against the benchmark, it is doing significantly worse than
                it used to (horizon 5m).
              page_url: http://w:1/?symbol=S%26P+500%2F%22%C3%A9%22&model=a%2Bb&horizon=5m
              runbook_url: https://example.com/runbook#streamevaldegraded
    promql_expr_test:
      - expr: &firing count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StreamevalDegraded",model="a+b"}', value: 1}]
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: one huge error is a jump in RMSE, but a lively market, a flat one and one overlapping miss are not
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_theil_u{model="glitch",window="1h"}', values: 0.9x69 40x59 0.9x100}
      - {series: 'streameval_rmse{model="glitch",window="1h"}', values: 1x69 45x59 1x100}
      - {series: 'streameval_moves{model="glitch",window="1h"}', values: 60x230}
      - {series: 'streameval_overlap{model="glitch",window="1h"}', values: 1x230}
      - {series: 'streameval_theil_u{model="lively",window="1h"}', values: 0.9x69 1.2x160}
      - {series: 'streameval_rmse{model="lively",window="1h"}', values: 1x69 45x160}
      - {series: 'streameval_moves{model="lively",window="1h"}', values: 60x230}
      - {series: 'streameval_overlap{model="lively",window="1h"}', values: 1x230}
      - {series: 'streameval_theil_u{model="flat",window="1h"}', values: 0.9x69 40x160}
      - {series: 'streameval_rmse{model="flat",window="1h"}', values: 1x230}
      - {series: 'streameval_moves{model="flat",window="1h"}', values: 60x230}
      - {series: 'streameval_overlap{model="flat",window="1h"}', values: 1x230}
      - {series: 'streameval_theil_u{model="overlapping",window="20"}', values: 0.9x69 8x160}
      - {series: 'streameval_rmse{model="overlapping",window="20"}', values: 1x69 4x160}
      - {series: 'streameval_moves{model="overlapping",window="20"}', values: 20x230}
      - {series: 'streameval_overlap{model="overlapping",window="20"}', values: 15x230}
    promql_expr_test:
      - {expr: *firing, eval_time: 69m, exp_samples: []}
      - expr: *firing
        eval_time: 81m
        exp_samples: [{labels: '{alertname="StreamevalRmseJumped",model="glitch"}', value: 1}]
      - {expr: *firing, eval_time: 200m, exp_samples: []}

  - name: DS is below chance only past its sample size and the benchmark's own
    interval: 1m
    input_series:
      - *up
      - &prices {series: 'streameval_last_price_timestamp_seconds', values: 0+60x400}
      - {series: 'streameval_last_forecast_timestamp_seconds{model="inverted"}', values: 0+60x40}
      - {series: 'streameval_ds_ratio{model="inverted",window="today"}', values: 0.3x40}
      - {series: 'streameval_benchmark_ds_ratio{model="inverted",window="today"}', values: 0.5x40}
      - {series: 'streameval_moves{model="inverted",window="today"}', values: 390x40}
      - {series: 'streameval_last_forecast_timestamp_seconds{model="unlucky"}', values: 0+60x40}
      - {series: 'streameval_ds_ratio{model="unlucky",window="20"}', values: 0.1x40}
      - {series: 'streameval_benchmark_ds_ratio{model="unlucky",window="20"}', values: 0.9x40}
      - {series: 'streameval_moves{model="unlucky",window="20"}', values: 20x40}
      - {series: 'streameval_last_forecast_timestamp_seconds{model="bouncing"}', values: 0+60x40}
      - {series: 'streameval_ds_ratio{model="bouncing",window="1d"}', values: 0.3x40}
      - {series: 'streameval_benchmark_ds_ratio{model="bouncing",window="1d"}', values: 0.3x40}
      - {series: 'streameval_moves{model="bouncing",window="1d"}', values: 9000x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="StreamevalBelowChance",model="inverted"}', value: 1}]

  - name: a hit rate counts overlapping calls for less, and the model is not reported again as worse
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_last_price_timestamp_seconds{symbol="X"}', values: 0+60x99}
      - {series: 'streameval_last_forecast_timestamp_seconds{symbol="X",model="m"}', values: 0+60x99}
      - {series: 'streameval_hit_rate_ratio{symbol="X",model="m",horizon="1m",window="1d",page="https://p"}', values: 0.3x99}
      - {series: 'streameval_calls{symbol="X",model="m",horizon="1m",window="1d",page="https://p"}', values: 390x99}
      - {series: 'streameval_moves{symbol="X",model="m",horizon="1m",window="1d",page="https://p"}', values: 390x99}
      - {series: 'streameval_overlap{symbol="X",model="m",horizon="1m",window="1d",page="https://p"}', values: 1x99}
      - {series: 'streameval_relative_mae{symbol="X",model="m",horizon="1m",window="1d",page="https://p"}', values: 1.5x99}
      - {series: 'streameval_last_forecast_timestamp_seconds{symbol="X",model="overlapping"}', values: 0+60x99}
      - {series: 'streameval_hit_rate_ratio{symbol="X",model="overlapping",window="1d"}', values: 0.2x99}
      - {series: 'streameval_calls{symbol="X",model="overlapping",window="1d"}', values: 390x99}
      - {series: 'streameval_overlap{symbol="X",model="overlapping",window="1d"}', values: 15x99}
    alert_rule_test:
      - eval_time: 35m
        alertname: StreamevalBelowChance
        exp_alerts:
          - exp_labels: {severity: warning, symbol: X, model: m, page: "https://p"}
            exp_annotations:
              summary: >-
                m gets the direction of X wrong more often than a coin would: its hit rate is 30%
                (horizon 1m, window 1d).
              page_url: https://p/?symbol=X&model=m&horizon=1m&window=1d
              runbook_url: docs/runbook.md#streamevalbelowchance
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples: [{labels: '{alertname="StreamevalBelowChance",model="m"}', value: 1}]

  - name: worse than the benchmark is judged on the longest window, and ends when a large one recovers
    interval: 1m
    input_series:
      - *up
      - *prices
      - {series: 'streameval_last_forecast_timestamp_seconds{model="poor"}', values: 0+60x160}
      - {series: 'streameval_relative_mae{model="poor",window="7d"}', values: 1.4x160}
      - {series: 'streameval_moves{model="poor",window="7d"}', values: 2000x160}
      - {series: 'streameval_overlap{model="poor",window="7d"}', values: 1x160}
      - {series: 'streameval_relative_mae{model="poor",window="100"}', values: 1.5x79 0.8x80}
      - {series: 'streameval_moves{model="poor",window="100"}', values: 100x160}
      - {series: 'streameval_overlap{model="poor",window="100"}', values: 1x160}
      - {series: 'streameval_last_forecast_timestamp_seconds{model="bad_hour"}', values: 0+60x160}
      - {series: 'streameval_relative_mae{model="bad_hour",window="7d"}', values: 1.05x160}
      - {series: 'streameval_moves{model="bad_hour",window="7d"}', values: 90000x160}
      - {series: 'streameval_overlap{model="bad_hour",window="7d"}', values: 1x160}
      - {series: 'streameval_relative_mae{model="bad_hour",window="100"}', values: 2x160}
      - {series: 'streameval_moves{model="bad_hour",window="100"}', values: 100x160}
      - {series: 'streameval_overlap{model="bad_hour",window="100"}', values: 1x160}
      - {series: 'streameval_last_forecast_timestamp_seconds{model="overlapping"}', values: 0+60x160}
      - {series: 'streameval_relative_mae{model="overlapping",window="1d"}', values: 1.4x160}
      - {series: 'streameval_moves{model="overlapping",window="1d"}', values: 390x160}
      - {series: 'streameval_overlap{model="overlapping",window="1d"}', values: 15x160}
    promql_expr_test:
      - {expr: *firing, eval_time: 55m, exp_samples: []}
      - expr: *firing
        eval_time: 65m
        exp_samples: [{labels: '{alertname="StreamevalWorseThanBenchmark",model="poor"}', value: 1}]
      - {expr: *firing, eval_time: 145m, exp_samples: []}

  - name: a degraded model is reported once, even though its bad pairs stay in the window after it is mended
    interval: 1m
    input_series:
      - *up
      - *prices
      - {series: 'streameval_last_forecast_timestamp_seconds{model="m"}', values: 0+60x300}
      - {series: 'streameval_degraded{model="m"}', values: 0x69 1x19 0x210}
      - {series: 'streameval_relative_mae{model="m",window="1d"}', values: 0.9x69 3x230}
      - {series: 'streameval_theil_u{model="m",window="1d"}', values: 0.9x69 9x230}
      - {series: 'streameval_rmse{model="m",window="1d"}', values: 1x69 10x230}
      - {series: 'streameval_hit_rate_ratio{model="m",window="1d"}', values: 0.6x69 0.3x230}
      - {series: 'streameval_calls{model="m",window="1d"}', values: 390x300}
      - {series: 'streameval_moves{model="m",window="1d"}', values: 390x300}
      - {series: 'streameval_overlap{model="m",window="1d"}', values: 1x300}
    promql_expr_test:
      - expr: &ever group by (alertname, symbol) (max_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 300m
        exp_samples: [{labels: '{alertname="StreamevalDegraded"}', value: 1}]

  - name: figures frozen at the close start no alert, and end none
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_last_price_timestamp_seconds{symbol="early"}', values: 0+60x20 1200x280}
      - {series: 'streameval_last_forecast_timestamp_seconds{symbol="early"}', values: 0+60x20 1200x280}
      - {series: 'streameval_relative_mae{symbol="early",window="1d"}', values: 2x300}
      - {series: 'streameval_hit_rate_ratio{symbol="early",window="1d"}', values: 0.2x300}
      - {series: 'streameval_calls{symbol="early",window="1d"}', values: 390x300}
      - {series: 'streameval_moves{symbol="early",window="1d"}', values: 390x300}
      - {series: 'streameval_overlap{symbol="early",window="1d"}', values: 1x300}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="late"}', values: 0+60x90 5400x210}
      - {series: 'streameval_last_forecast_timestamp_seconds{symbol="late"}', values: 0+60x90 5400x210}
      - {series: 'streameval_relative_mae{symbol="late",window="1d"}', values: 2x300}
      - {series: 'streameval_moves{symbol="late",window="1d"}', values: 390x300}
      - {series: 'streameval_overlap{symbol="late",window="1d"}', values: 1x300}
    promql_expr_test:
      - expr: *ever
        eval_time: 300m
        exp_samples: [{labels: '{alertname="StreamevalWorseThanBenchmark",symbol="late"}', value: 1}]
      - expr: *firing
        eval_time: 300m
        exp_samples: [{labels: '{alertname="StreamevalWorseThanBenchmark"}', value: 1}]

  - name: no data fires before an alert resolves for want of its figure, but not on a recovery or a dead daemon
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_degraded{job="streameval",instance="w:1",model="vanished"}', values: 1x9 stale}
      - {series: 'streameval_degraded{job="streameval",instance="w:1",model="recovered"}', values: 1x4 0x30}
      - {series: 'up{job="streameval",instance="w:2"}', values: 1x9 0x30}
      - {series: 'streameval_degraded{job="streameval",instance="w:2",model="dead"}', values: 1x9 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="StreamevalNoData",model="vanished"}', value: 1}
          - {labels: '{alertname="StreamevalDegraded",model="vanished"}', value: 1}
          - {labels: '{alertname="StreamevalDegraded",model="dead"}', value: 1}
          - {labels: '{alertname="StreamevalDown"}', value: 1}

  - name: the other accuracy alerts have the same partner
    interval: 1m
    input_series:
      - *up
      - {series: 'ALERTS{job="streameval",instance="w:1",model="a",alertname="StreamevalRmseJumped",alertstate="firing"}', values: 1 stale}
      - {series: 'ALERTS{job="streameval",instance="w:1",model="b",alertname="StreamevalBelowChance",alertstate="firing"}', values: 1 stale}
      - {series: 'ALERTS{job="streameval",instance="w:1",model="c",alertname="StreamevalWorseThanBenchmark",alertstate="firing"}', values: 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="StreamevalNoData",model="a"}', value: 1}
          - {labels: '{alertname="StreamevalNoData",model="b"}', value: 1}
          - {labels: '{alertname="StreamevalNoData",model="c"}', value: 1}

  - name: leaving out a figure that a rule reads is pointed out
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_degraded{job="streameval",instance="w:1"}', values: 0x140}
      - {series: 'streameval_moves{job="streameval",instance="w:1"}', values: 1x140}
      - {series: 'streameval_calls{job="streameval",instance="w:1"}', values: 0x140}
      - {series: 'streameval_overlap{job="streameval",instance="w:1"}', values: 1x140}
      - {series: 'streameval_ds_ratio{job="streameval",instance="w:1"}', values: 1x140}
      - {series: 'streameval_benchmark_ds_ratio{job="streameval",instance="w:1"}', values: 1x140}
      - {series: 'streameval_rmse{job="streameval",instance="w:1"}', values: 1x140}
      - {series: 'streameval_relative_mae{job="streameval",instance="w:1"}', values: 1x140}
      - {series: 'streameval_theil_u{job="streameval",instance="w:1"}', values: 1x69 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 69m, exp_samples: []}
      - expr: *firing
        eval_time: 135m
        exp_samples: [{labels: '{alertname="StreamevalFiguresMissing"}', value: 1}]

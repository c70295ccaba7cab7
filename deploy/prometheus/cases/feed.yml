rule_files: [../rules/*.yml]
group_eval_order: [streameval-daemon, streameval-shards, streameval-feed, streameval-alarm, streameval-accuracy]
tests:
  - name: prices stop by their own cadence, and a delayed feed or a thin market has not stopped
    interval: 1m
    input_series:
      - &up {series: 'up{job="streameval"}', values: 1x500}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="ticks"}', values: 0+60x10 600x200}
      - {series: 'streameval_price_interval_seconds{symbol="ticks"}', values: 0.05x210}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="hourly"}', values: 0x210}
      - {series: 'streameval_price_interval_seconds{symbol="hourly"}', values: 3600x210}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="delayed"}', values: -1200+60x210}
      - {series: 'streameval_price_interval_seconds{symbol="delayed"}', values: 60x210}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="thin"}', values: 0x69 4200x69 8400x70}
      - {series: 'streameval_price_interval_seconds{symbol="thin"}', values: 200x210}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="first_price"}', values: 0x210}
    promql_expr_test:
      - expr: &firing count by (alertname, symbol, model, kind) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: [{labels: '{alertname="StreamevalPricesStopped",symbol="ticks"}', value: 1}]
      - expr: &ever group by (alertname, symbol, model, kind) (max_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 175m
        exp_samples: [{labels: '{alertname="StreamevalPricesStopped",symbol="ticks"}', value: 1}]
      - expr: *firing
        eval_time: 190m
        exp_samples:
          - {labels: '{alertname="StreamevalPricesStopped",symbol="ticks"}', value: 1}
          - {labels: '{alertname="StreamevalPricesStopped",symbol="hourly"}', value: 1}

  - name: a lost broker is not also a stop of each symbol, even just after it is back
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_broker_connected', values: 1x9 0x49 1x20}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="X"}', values: 0+60x9 540x51 3720+60x20}
      - {series: 'streameval_price_interval_seconds{symbol="X"}', values: 60x80}
    promql_expr_test:
      - {expr: *ever, eval_time: 80m, exp_samples: [{labels: '{alertname="StreamevalBrokerLost"}', value: 1}]}

  - name: forecasts with no prices at all, unless those are only held
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_pending_forecasts{symbol="BTC-USD"}', values: 1+1x130}
      - {series: 'streameval_pending_forecasts{symbol="BTCUSD"}', values: 15x130}
      - {series: 'streameval_last_price_timestamp_seconds{symbol="BTCUSD"}', values: 0+60x130}
      - {series: 'streameval_pending_forecasts{symbol="day-ahead"}', values: 24x130}
      - {series: 'streameval_held_prices{symbol="day-ahead"}', values: 24x130}
    promql_expr_test:
      - expr: *firing
        eval_time: 125m
        exp_samples: [{labels: '{alertname="StreamevalNoPrices",symbol="BTC-USD"}', value: 1}]

  - name: a model is silent by its own cadence
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_last_price_timestamp_seconds{instance="w:1",symbol="X"}', values: 0+60x200}
      - {series: 'streameval_forecast_silence_ratio{instance="w:1",symbol="X",model="minutely"}', values: 0+1x200}
      - {series: 'streameval_last_forecast_timestamp_seconds{instance="w:1",symbol="X",model="minutely"}', values: 0x200}
      - {series: 'streameval_forecast_silence_ratio{instance="w:1",symbol="X",model="hourly"}', values: 0+0.0167x200}
      - {series: 'streameval_last_forecast_timestamp_seconds{instance="w:1",symbol="X",model="hourly"}', values: 0x200}
      - {series: 'streameval_forecast_silence_ratio{instance="w:1",symbol="X",model="daily"}', values: 0.8+0.0007x200}
      - {series: 'streameval_last_forecast_timestamp_seconds{instance="w:1",symbol="X",model="daily"}', values: -69120x200}
    alert_rule_test:
      - eval_time: 170m
        alertname: StreamevalModelSilent
        exp_alerts:
          - exp_labels: {severity: critical, instance: "w:1", symbol: X, model: minutely}
            exp_annotations:
              summary: "minutely has stopped forecasting X: it has missed about 170 issues while prices kept coming."
              page_url: http://w:1/?symbol=X&model=minutely
              runbook_url: docs/runbook.md#streamevalmodelsilent
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="StreamevalModelSilent",symbol="X",model="minutely"}', value: 1}]
      - expr: *firing
        eval_time: 195m
        exp_samples:
          - {labels: '{alertname="StreamevalModelSilent",symbol="X",model="minutely"}', value: 1}
          - {labels: '{alertname="StreamevalModelSilent",symbol="X",model="hourly"}', value: 1}

  - name: a model may stop a quarter of an hour before the close, and one that died stays reported
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_last_price_timestamp_seconds{symbol="X"}', values: 0+60x60 3600x200}
      - {series: 'streameval_forecast_silence_ratio{symbol="X",model="early"}', values: 0x44 0+1x15 15x200}
      - {series: 'streameval_last_forecast_timestamp_seconds{symbol="X",model="early"}', values: 0+60x45 2700x215}
      - {series: 'streameval_forecast_silence_ratio{symbol="X",model="dead"}', values: 0+1x60 60x200}
      - {series: 'streameval_last_forecast_timestamp_seconds{symbol="X",model="dead"}', values: 0x260}
    promql_expr_test:
      - expr: *ever
        eval_time: 260m
        exp_samples: &dead [{labels: '{alertname="StreamevalModelSilent",symbol="X",model="dead"}', value: 1}]
      - {expr: *firing, eval_time: 260m, exp_samples: *dead}

  - name: most forecasts are unmatched on a fast feed and a slow one, but not for the burst at the open
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_unmatched_forecasts{symbol="fast"}', values: 0+8x300}
      - {series: 'streameval_matched_forecasts{symbol="fast"}', values: 0+2x300}
      - {series: 'streameval_unmatched_forecasts{symbol="hourly"}', values: 0x59 1x59 2x59 3x59 4x60}
      - {series: 'streameval_matched_forecasts{symbol="hourly"}', values: 0x300}
      - {series: 'streameval_unmatched_forecasts{symbol="some"}', values: 0+4x300}
      - {series: 'streameval_matched_forecasts{symbol="some"}', values: 0+6x300}
      - {series: 'streameval_unmatched_forecasts{symbol="opening"}', values: 0x249 9000x50}
      - {series: 'streameval_matched_forecasts{symbol="opening"}', values: 0x249 0+10x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamevalMostlyUnmatched",symbol="fast"}', value: 1}]
      - expr: *ever
        eval_time: 300m
        exp_samples:
          - {labels: '{alertname="StreamevalMostlyUnmatched",symbol="fast"}', value: 1}
          - {labels: '{alertname="StreamevalMostlyUnmatched",symbol="hourly"}', value: 1}

  - name: most records of a kind are refused, which is one alert whatever the reasons
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_refused_total{instance="w:1",kind="price",reason="too_late"}', values: 0+50x20}
      - {series: 'streameval_refused_total{instance="w:1",kind="price",reason="too_far_ahead"}', values: 0+30x20}
      - {series: 'streameval_records_total{instance="w:1",kind="price"}', values: 0+60x20}
      - {series: 'streameval_refused_total{instance="w:1",kind="forecast",reason="too_late"}', values: 0+50x20}
      - {series: 'streameval_records_total{instance="w:1",kind="forecast"}', values: 0+900x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamevalMostlyRefused
        exp_alerts:
          - exp_labels: {severity: critical, instance: "w:1", kind: price}
            exp_annotations:
              summary: Most prices are being refused (too_late), so the figures leave them out.
              page_url: http://w:1/
              runbook_url: docs/runbook.md#streamevalmostlyrefused

  - name: a slow feed that is refused whole is reported, and one stray message in the night is not
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_refused_total{kind="price",reason="too_late"}', values: 0x59 1x59 2x59 3x20}
      - {series: 'streameval_records_total{kind="price"}', values: 0x200}
      - {series: 'streameval_refused_total{kind="forecast",reason="too_late"}', values: 0x59 1x140}
      - {series: 'streameval_records_total{kind="forecast"}', values: 500x200}
    promql_expr_test:
      - expr: *ever
        eval_time: 200m
        exp_samples: [{labels: '{alertname="StreamevalMostlyRefused",kind="price"}', value: 1}]

  - name: most of a model's forecasts are backdated
    interval: 1m
    input_series:
      - *up
      - {series: 'streameval_backdated_forecasts_total{model="hindsight"}', values: 0+9x40}
      - {series: 'streameval_model_forecasts_total{model="hindsight"}', values: 0+10x40}
      - {series: 'streameval_backdated_forecasts_total{model="a_step_late"}', values: 0+1x40}
      - {series: 'streameval_model_forecasts_total{model="a_step_late"}', values: 0+15x40}
      - {series: 'streameval_backdated_forecasts_total{model="once"}', values: 0 1x39}
      - {series: 'streameval_model_forecasts_total{model="once"}', values: 0 1x39}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamevalMostlyBackdated",model="hindsight"}', value: 1}]

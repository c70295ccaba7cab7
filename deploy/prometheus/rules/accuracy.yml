# Is a model forecasting badly?
#
# Each alert takes a model's worst horizon and window, for its text and its link, and then drops those two
# labels. So a model has one alert, which stays the same alert when another horizon becomes the worst.
#
# A count divided by streameval_overlap is a number of independent observations, n. Thresholds narrow
# with the root of n, so they suit any window and cadence, and they are wide because thousands of series
# are looked at every minute.
groups:
  - name: streameval-alarm
    rules:
      - alert: StreamevalDegraded
        expr: topk without (horizon) (1, streameval_degraded == 1)
        for: 1m
        keep_firing_for: 10m
        labels: {severity: critical, horizon: ""}
        annotations:
          summary: >-
            {{ $labels.model }} has gone bad on {{ $labels.symbol }}: against the benchmark, it is doing
            significantly worse than it used to (horizon {{ $labels.horizon }}).
          page_url: &view >-
            {{ or $labels.page (print "http://" $labels.instance) }}/?symbol={{ urlquery $labels.symbol }}
            {{- "" }}&model={{ urlquery $labels.model }}
            {{- with $labels.horizon }}&horizon={{ urlquery . }}{{ end }}
            {{- with $labels.window }}&window={{ urlquery . }}{{ end }}
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevaldegraded'

  - name: streameval-accuracy
    interval: 1m
    rules:
      # RMSE alone rises with volatility, and Theil's U alone rises when the market goes flat. Both must.
      - alert: StreamevalRmseJumped
        expr: |
          topk without (horizon, window) (1,
            (streameval_theil_u > 3)
              / ignoring (window) group_left clamp_min(max without (window) (streameval_theil_u offset 1h), 1)
              > clamp_min(exp(8 / sqrt(streameval_moves / streameval_overlap)), 3)
            and
            streameval_rmse > ignoring (window) group_left 3 * max without (window) (streameval_rmse offset 1h)
          )
          unless on (job, symbol, model) max_over_time(ALERTS{alertname="StreamevalDegraded", alertstate="firing"}[2h])
        for: 10m
        keep_firing_for: 1h
        labels: &model_warning {severity: warning, horizon: "", window: ""}
        annotations:
          summary: >-
            {{ $labels.model }} has made very large errors on {{ $labels.symbol }}: against the benchmark,
            its RMSE is {{ printf "%.0f" $value }} times that of an hour before, or more
            (horizon {{ $labels.horizon }}, window {{ $labels.window }}).
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalrmsejumped'

      # Bad pairs stay in a day's window after the fault is mended, and must not be reported as a new one.
      - record: model:streameval_reported:max1d
        expr: |
          max by (job, symbol, model, reported) (label_replace(
            max_over_time(ALERTS{alertstate="firing", alertname=~"Streameval(Degraded|RmseJumped|BelowChance|WorseThanBenchmark)"}[1d]),
            "reported", "$1", "alertname", "(.*)"
          ))

      # A share of n coin flips has a standard error of 0.5 / sqrt(n), so 3 / sqrt(n) is six of them.
      # Moves never overlap. DS must also be under the benchmark's, which bid-ask bounce takes far below half.
      #
      # Figures freeze when prices stop, so waiting on them proves nothing: this alert and the next start
      # only while prices flow, but go on overnight.
      - alert: StreamevalBelowChance
        expr: |
          bottomk without (horizon, window, figure) (1,
            label_replace(
              streameval_ds_ratio < clamp_max(streameval_benchmark_ds_ratio, 0.5) - 3 / sqrt(streameval_moves),
              "figure", "DS", "", ""
            )
            or
            label_replace(
              streameval_hit_rate_ratio < 0.5 - 3 / sqrt(streameval_calls / streameval_overlap),
              "figure", "hit rate", "", ""
            )
          )
          and on (job, symbol, model) (
            ALERTS{alertname="StreamevalBelowChance", alertstate="firing"}
            or
            streameval_last_forecast_timestamp_seconds
              and on (job, symbol) symbol:streameval_prices:flowing
              unless on (job, symbol, model) model:streameval_reported:max1d{reported!="StreamevalBelowChance"}
          )
        for: 30m
        keep_firing_for: 1h
        labels: {severity: warning, horizon: "", window: "", figure: ""}
        annotations:
          summary: >-
            {{ $labels.model }} gets the direction of {{ $labels.symbol }} wrong more often than a coin would:
            its {{ $labels.figure }} is {{ humanizePercentage $value }}
            (horizon {{ $labels.horizon }}, window {{ $labels.window }}).
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalbelowchance'

      # Judged on the longest window, unless a shorter one that is large enough shows a recovery.
      - alert: StreamevalWorseThanBenchmark
        expr: |
          topk without (horizon, window) (1,
            streameval_relative_mae > clamp_min(
              exp(5 / sqrt(topk without (window) (1, streameval_moves) / streameval_overlap)), 1.1
            )
            unless ignoring (window) (streameval_relative_mae < 1 and streameval_moves / streameval_overlap >= 30)
          )
          and on (job, symbol, model) (
            ALERTS{alertname="StreamevalWorseThanBenchmark", alertstate="firing"}
            or
            streameval_last_forecast_timestamp_seconds
              and on (job, symbol) symbol:streameval_prices:flowing
              unless on (job, symbol, model) model:streameval_reported:max1d{reported!="StreamevalWorseThanBenchmark"}
          )
        for: 1h
        keep_firing_for: 1h
        labels: *model_warning
        annotations:
          summary: >-
            {{ $labels.model }} has long been worse than the benchmark on {{ $labels.symbol }}: its errors are
            {{ printf "%.2f" $value }} times the benchmark's
            (horizon {{ $labels.horizon }}, window {{ $labels.window }}).
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalworsethanbenchmark'

      # An alert also resolves when its figure vanishes. This one fires before that, and says so.
      - alert: StreamevalNoData
        expr: |
          group without (alertname, alertstate, severity) (
            max_over_time(ALERTS{alertname="StreamevalDegraded", alertstate="firing"}[2h])
              unless on (job, symbol, model) streameval_degraded
            or
            max_over_time(ALERTS{alertname="StreamevalRmseJumped", alertstate="firing"}[2h])
              unless on (job, symbol, model) streameval_theil_u
            or
            max_over_time(ALERTS{alertname="StreamevalBelowChance", alertstate="firing"}[2h])
              unless on (job, symbol, model) (streameval_ds_ratio or streameval_hit_rate_ratio)
            or
            max_over_time(ALERTS{alertname="StreamevalWorseThanBenchmark", alertstate="firing"}[2h])
              unless on (job, symbol, model) streameval_relative_mae
          )
          and on (job, instance) up == 1
          unless on (job, symbol, model) ALERTS{alertname="StreamevalModelSilent", alertstate="firing"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The figures behind an alert on {{ $labels.model }} for {{ $labels.symbol }} have vanished.
            The model is not known to have recovered.
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalnodata'

      # Where a model has an alarm it has all of these. The hit rate is left out, as a model may make no calls.
      - alert: StreamevalFiguresMissing
        expr: |
          (up == 1 and on (job, instance) streameval_degraded)
          unless on (job, instance)
          count by (job, instance) (group by (job, instance, __name__) (
            {__name__=~"streameval_(moves|calls|overlap|ds_ratio|benchmark_ds_ratio|rmse|relative_mae|theil_u)"}
          )) == 8
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Some accuracy alerts cannot fire for {{ $labels.instance }}, as --figures leaves out what they read.
          page_url: '{{ or $labels.page (print "http://" $labels.instance) }}/'
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalfiguresmissing'

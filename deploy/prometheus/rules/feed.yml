# Are prices and forecasts arriving, and can they be scored? Each limit follows the feed's own cadence.
groups:
  - name: streameval-feed
    interval: 30s
    rules:
      # The first half is for feeds whose stamps lag the wall clock, and the second for slow ones.
      - record: symbol:streameval_prices:flowing
        expr: |
          group by (job, symbol) (
            changes(streameval_last_price_timestamp_seconds[6m]) > 0
            or
            time() - streameval_last_price_timestamp_seconds < 3 * streameval_price_interval_seconds
          )

      # Bars come a whole number of minutes apart, and three missing are a fault. Trades come at random,
      # so they get thirty usual gaps.
      - alert: StreamevalPricesStopped
        expr: |
          time() - topk by (job, symbol) (1, streameval_last_price_timestamp_seconds)
            > (3 * streameval_price_interval_seconds and streameval_price_interval_seconds % 60 == 0
               or 30 * streameval_price_interval_seconds)
          unless on (job, symbol) symbol:streameval_prices:flowing
          unless on (job, instance) (streameval_broker_connected == 0 or streameval_disk_full == 1)
        for: 5m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Prices for {{ $labels.symbol }} have stopped: the last is {{ humanizeDuration $value }} old,
            and its figures are frozen.
          page_url: &view >-
            {{ or $labels.page (print "http://" $labels.instance) }}/?symbol={{ urlquery $labels.symbol }}
            {{- with $labels.model }}&model={{ urlquery . }}{{ end }}
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalpricesstopped'

      - alert: StreamevalNoPrices
        expr: |
          streameval_pending_forecasts > 0
          unless on (job, symbol) (streameval_last_price_timestamp_seconds or streameval_held_prices > 0)
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.symbol }} has forecasts but has never had a price, so none of them is scored.
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalnoprices'

      # Ten issues missed, or three where that takes hours. It starts only while prices flow, so that a model
      # may stop a little before the close, but it goes on overnight.
      - alert: StreamevalModelSilent
        expr: |
          (
            streameval_forecast_silence_ratio > 10
            or
            streameval_forecast_silence_ratio > 3 and
              streameval_last_forecast_timestamp_seconds
                < ignoring (model) group_left streameval_last_price_timestamp_seconds - 3 * 3600
          )
          and on (job, symbol, model) (
            ALERTS{alertname="StreamevalModelSilent", alertstate="firing"}
            or
            streameval_forecast_silence_ratio and on (job, symbol) symbol:streameval_prices:flowing
          )
        for: 12m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.model }} has stopped forecasting {{ $labels.symbol }}: it has missed about
            {{ printf "%.0f" $value }} issues while prices kept coming.
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalmodelsilent'

      - record: symbol:streameval_unmatched_forecasts:excess
        expr: streameval_unmatched_forecasts - streameval_matched_forecasts

      # The excess must rise in two periods running, short ones or, for slow feeds, long ones. A single rise
      # is normal: the first price of the day passes every target that lay after the close.
      - alert: StreamevalMostlyUnmatched
        expr: |
          symbol:streameval_unmatched_forecasts:excess
            > (symbol:streameval_unmatched_forecasts:excess offset 15m
               > symbol:streameval_unmatched_forecasts:excess offset 30m)
          or
          symbol:streameval_unmatched_forecasts:excess
            > (symbol:streameval_unmatched_forecasts:excess offset 2h
               > symbol:streameval_unmatched_forecasts:excess offset 4h)
            >= symbol:streameval_unmatched_forecasts:excess offset 15m
        for: 5m
        keep_firing_for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Most forecasts for {{ $labels.symbol }} are not scored, as there is no fresh price at their target time.
          page_url: *view
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalmostlyunmatched'

      # The second half is for slow feeds. The commonest reason goes into the text, not the labels.
      - alert: StreamevalMostlyRefused
        expr: |
          topk without (reason) (1, increase(streameval_refused_total[6h]))
          and ignoring (reason) (
            sum without (reason) (increase(streameval_refused_total[10m]))
              > clamp_min(increase(streameval_records_total[10m]), 10)
            or
            sum without (reason) (increase(streameval_refused_total[6h])) > 2.5
              and increase(streameval_records_total[6h]) == 0
          )
        for: 2m
        keep_firing_for: 30m
        labels: {severity: critical, reason: ""}
        annotations:
          summary: >-
            Most {{ $labels.kind }}s are being refused ({{ $labels.reason }}), so the figures leave them out.
          page_url: &page '{{ or $labels.page (print "http://" $labels.instance) }}/'
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalmostlyrefused'

      - alert: StreamevalMostlyBackdated
        expr: |
          (increase(streameval_backdated_forecasts_total[1h]) >= 10)
            / increase(streameval_model_forecasts_total[1h]) > 0.5
        for: 15m
        keep_firing_for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ humanizePercentage $value }} of the forecasts of {{ $labels.model }} arrive when the price is
            already known. Nobody could have traded on them, and its figures may flatter it.
          page_url: *page
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#streamevalmostlybackdated'

# An example. Give the receiver a destination, and list the symbols whose market closes.
route:
  receiver: desk
  # A model that fails on 200 symbols is one notification, and so is a feed that stops for all of them.
  group_by: [job, alertname, model]
  group_wait: 45s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="info"']
      receiver: nobody
    # Other symbols are taken to trade round the clock, so that no real outage is muted by default.
    - matchers: ['symbol=~"AAPL|IBM|MSFT"']
      mute_time_intervals: [new-york-closed]

receivers:
  - name: nobody
  - name: desk
    # Until this is set, alerts show only in Alertmanager and on the dashboard.
    # webhook_configs:
    #   - url: https://chat.example.com/hooks/streameval

time_intervals:
  # It ends after the open, to give the first prices time to clear last night's "prices have stopped".
  - name: new-york-closed
    time_intervals:
      - location: America/New_York
        weekdays: [saturday, sunday]
      - location: America/New_York
        times:
          - {start_time: "00:00", end_time: "09:45"}
          - {start_time: "16:00", end_time: "24:00"}
      # One entry for each holiday.
      - location: America/New_York
        months: [december]
        days_of_month: ["25"]

# A cause holds back its symptoms, and with them the false "resolved" of an alert whose figures have gone.
inhibit_rules:
  - source_matchers: ['alertname="StreamevalDown"']
    target_matchers: ['alertname=~"Streameval.+"']
    equal: [job, instance]
  - source_matchers: ['alertname="StreamevalDown"']
    target_matchers: ['alertname="StreamevalShardMissing"']
    equal: [job]
  - source_matchers: ['alertname="StreamevalDiskFull"']
    target_matchers: ['alertname=~"Streameval(BrokerLost|BrokerDropping|BacklogGrowing)"']
    equal: [job, instance]
  - source_matchers: ['alertname=~"Streameval(BrokerLost|DiskFull|BacklogGrowing)"']
    target_matchers: ['alertname=~"Streameval(PricesStopped|NoPrices|ModelSilent|MostlyUnmatched)"']
    equal: [job, instance]
  - source_matchers: ['alertname="StreamevalMostlyRefused"', 'kind="price"']
    target_matchers: ['alertname=~"Streameval(PricesStopped|NoPrices|MostlyUnmatched)"']
    equal: [job, instance]
  - source_matchers: ['alertname="StreamevalMostlyRefused"', 'kind="forecast"']
    target_matchers: ['alertname="StreamevalModelSilent"']
    equal: [job, instance]
  - source_matchers: ['alertname="StreamevalSymbolOnTwoWorkers"']
    target_matchers: ['alertname="StreamevalMostlyUnmatched"']
    equal: [job, symbol]
  - source_matchers: ['alertname="StreamevalPricesStopped"']
    target_matchers: ['alertname=~"Streameval(Degraded|RmseJumped|BelowChance|WorseThanBenchmark|ModelSilent|MostlyUnmatched)"']
    equal: [job, symbol]
  - source_matchers: ['alertname=~"Streameval(ModelSilent|NoData)"']
    target_matchers: ['alertname=~"Streameval(Degraded|RmseJumped|BelowChance|WorseThanBenchmark)"']
    equal: [job, symbol, model]
  - source_matchers: ['alertname="StreamevalDegraded"']
    target_matchers: ['alertname=~"Streameval(RmseJumped|BelowChance|WorseThanBenchmark)"']
    equal: [job, symbol, model]

# Add this to the configuration of a Prometheus in the cluster. The rules and the dashboard need this job's name.
scrape_configs:
  - job_name: streameval
    scrape_interval: 15s
    # The Service lists each worker by a name that outlasts a restart, so alerts keep their `instance`.
    dns_sd_configs:
      - names: [_http._tcp.streameval.streameval.svc.cluster.local]
        refresh_interval: 15s

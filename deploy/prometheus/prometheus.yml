# The addresses are those of the Compose stack. Elsewhere, change them.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    # Where alerts link to. Compose has Prometheus serve the page as text; your Git host shows it better.
    runbook: http://localhost:9090/user/runbook.md

rule_files:
  - rules/*.yml

alerting:
  alert_relabel_configs:
    - action: labeldrop
      regex: runbook
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # One job is one installation, however many workers it has. Its name must start with "streameval".
  - job_name: streameval
    static_configs:
      - targets: ["streameval:10477"]
        labels:
          # Where a browser finds this worker's page. Without it, alerts link to the target's address.
          page: http://localhost:10477

  # For Compose's demo profile. A name that does not resolve gives no target, and so no alert.
  - job_name: streameval-demo
    dns_sd_configs:
      - {names: [streameval-demo], type: A, port: 10477}
    relabel_configs:
      - {target_label: instance, replacement: demo}
      - {target_label: page, replacement: "http://localhost:10478"}

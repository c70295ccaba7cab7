"""Results as Prometheus text, tables, JSON, CSV and the page."""

"""The history: every accepted record, in Parquet files. docs/history.md has the format."""

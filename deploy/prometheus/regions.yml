# One Prometheus feeds a daemon for each region, and scrapes their advice. See docs/deployment.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Your own discovery goes here. Each target needs `region` and `pool` labels.
  - job_name: game
    file_sd_configs:
      - files: [game-servers.json]

  - job_name: loadsel-eu
    authorization: &eu
      credentials_file: /run/secrets/loadsel_eu_token
    static_configs:
      - targets: ["loadsel-eu:9480"]

  - job_name: loadsel-us
    authorization: &us
      credentials_file: /run/secrets/loadsel_us_token
    static_configs:
      - targets: ["loadsel-us:9480"]

# Each has a queue of its own, so a daemon that is down delays no other.
# Matching the job too keeps loadsel's own metrics from coming back to it as signals.
remote_write:
  - url: http://loadsel-eu:9480/api/v1/write
    authorization: *eu
    write_relabel_configs:
      - {source_labels: [job, region], regex: "game;eu", action: keep}

  - url: http://loadsel-us:9480/api/v1/write
    authorization: *us
    write_relabel_configs:
      - {source_labels: [job, region], regex: "game;us", action: keep}

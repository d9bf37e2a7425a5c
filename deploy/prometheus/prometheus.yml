global:
  scrape_interval: 15s # loadsel plans this often
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: loadsel
    authorization:
      credentials_file: /run/secrets/loadsel_token
    static_configs:
      - targets: ["loadsel:9480"]

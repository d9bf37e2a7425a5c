# loadsel, Prometheus and Grafana on one machine. See docs/deployment.md.
name: loadsel

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  loadsel:
    <<: *confined
    build:
      context: ../..
      dockerfile: deploy/Containerfile
    init: true
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    environment:
      LOADSEL_TOKEN: ${LOADSEL_TOKEN:?set it in deploy/compose/.env, to the output of openssl rand -hex 16}
      LOADSEL_CONFIG: /etc/loadsel/loadsel.toml
    volumes:
      - ../loadsel.toml:/etc/loadsel/loadsel.toml:ro
      - state:/var/lib/loadsel
    ports: ["127.0.0.1:9480:9480"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9480/readyz')"]
      start_period: 5m

  # Not read-only, as Compose copies the secret into the container.
  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    secrets: [loadsel_token]
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/compose/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/loadsel/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/loadsel:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

secrets:
  loadsel_token:
    environment: LOADSEL_TOKEN

volumes:
  state:
  prometheus:
  grafana:

# For `promtool test rules`. Samples are a minute apart. A check with no exp_alerts expects silence.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a breach that is near, but not a distant or passing one
    interval: 1m
    input_series:
      - {series: 'loadsel_time_to_breach_seconds{pool="eu", server="near", metric="tick_ms"}', values: 600-60x10}
      - {series: 'loadsel_time_to_breach_seconds{pool="eu", server="far", metric="players"}', values: 3000x10}
      - {series: 'loadsel_time_to_breach_seconds{pool="eu", server="blip", metric="players"}', values: _x9 0 0}
    alert_rule_test:
      - {alertname: LoadselOverloadAhead, eval_time: 1m}
      - alertname: LoadselOverloadAhead
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, pool: eu, server: near, metric: tick_ms}
            exp_annotations:
              summary: near is at its limit of tick_ms, or will be within 15 minutes.
              action: Send logins elsewhere, make the moves in /v1/actions, or add a server.

  - name: a drop in a whole pool, and on one server
    interval: 1m
    input_series:
      - {series: 'loadsel_load_drop{pool="eu"}', values: 1x10}
      - {series: 'loadsel_load_drop{pool="us", server="amber"}', values: 1x10}
    alert_rule_test:
      - {alertname: LoadselLoadDrop, eval_time: 1m}
      - alertname: LoadselLoadDrop
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, pool: eu}
            exp_annotations:
              summary: The load of eu is far below what was expected.
              action: Look for a crash or failing logins. The pool keeps room for the players to return.
          - exp_labels: {severity: warning, pool: us, server: amber}
            exp_annotations:
              summary: The load of amber is far below what was expected.
              action: Look for a crash or failing logins. The pool keeps room for the players to return.

  - name: a pool with no room, a blind one and one at its maximum
    interval: 1m
    input_series:
      - {series: 'loadsel_pool_notes{pool="full", reason="fits_nowhere"}', values: 2 2 2 stale}
      - {series: 'loadsel_pool_notes{pool="full", reason="no_room"}', values: _x3 1x7}
      - {series: 'loadsel_pool_notes{pool="dark", reason="no_room"}', values: 1x10}
      - {series: 'loadsel_pool_notes{pool="capped", reason="at_max"}', values: 1x10}
      - {series: 'loadsel_pool_notes{pool="new", reason="learning"}', values: 1x10}
      - {series: 'loadsel_pool_blind{pool="full"}', values: 0x10}
      - {series: 'loadsel_pool_blind{pool="dark"}', values: 1x10}
    alert_rule_test:
      - {alertname: LoadselFitsNowhere, eval_time: 4m}
      - alertname: LoadselFitsNowhere
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, pool: full}
            exp_annotations:
              summary: Pool full has players or logins that no server has room for.
              action: Add servers to the pool, or queue logins.
      - {alertname: LoadselBlind, eval_time: 1m}
      - alertname: LoadselBlind
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, pool: dark}
            exp_annotations:
              summary: Over half of the load of pool dark is on servers that have stopped reporting.
              action: See whether the servers or only their telemetry are down. The pool will not shrink meanwhile.
      - alertname: LoadselAtMaximum
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pool: capped}
            exp_annotations:
              summary: Pool capped needs more servers than it may have.
              action: Raise max_servers, and your scaler's own maximum.

  - name: a daemon that fails its scrapes, and then is not even a target
    interval: 1m
    input_series:
      - {series: 'up{job="loadsel-eu"}', values: 1 0x8 stale}
      - {series: 'up{job="game"}', values: 0x20}
    alert_rule_test:
      - {alertname: LoadselDown, eval_time: 5m}
      - alertname: LoadselDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: loadsel-eu}
            exp_annotations: &down
              summary: Prometheus cannot scrape loadsel.
              action: Check that the daemon runs, and that Prometheus has its token.
      - alertname: LoadselDown
        eval_time: 20m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *down}]

  - name: advice that stops
    interval: 1m
    input_series:
      - {series: 'loadsel_cycle_timestamp_seconds{instance="well"}', values: 0+60x10}
      - {series: 'loadsel_cycle_timestamp_seconds{instance="stuck"}', values: 0x10}
    alert_rule_test:
      - alertname: LoadselStaleAdvice
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: stuck}
            exp_annotations:
              summary: The advice of stuck is over two minutes old.
              action: Read the daemon's log for the failing cycle, and check its CPU and clock.

  - name: an old model and one that cannot be fitted, but not a new daemon or a past failure
    interval: 1m
    input_series:
      - {series: 'loadsel_model_age_seconds{instance="old"}', values: 180000+60x60}
      - {series: 'loadsel_model_ready{instance="failing"}', values: 0x60}
      - {series: 'loadsel_refits_total{instance="failing", outcome="timed_out"}', values: 1x60}
      - {series: 'loadsel_model_ready{instance="new"}', values: 0x60}
      - {series: 'loadsel_refits_total{instance="new", outcome="failed"}', values: 0x60}
      - {series: 'loadsel_model_age_seconds{instance="well"}', values: 86000+60x60}
      - {series: 'loadsel_model_ready{instance="well"}', values: 1x60}
      - {series: 'loadsel_refits_total{instance="well", outcome="failed"}', values: 3x60}
    alert_rule_test:
      - alertname: LoadselStaleModel
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: old}
            exp_annotations:
              summary: The model of old is overdue for a refit.
              action: &refit Read the daemon's log for failed refits, and check that it has memory to spare.
          - exp_labels: {severity: warning, instance: failing}
            exp_annotations: {summary: The model of failing is overdue for a refit., action: *refit}

  - name: a model that is clearly behind the better baseline, but not one that is level
    interval: 1m
    input_series:
      - {series: 'loadsel_forecast_error{instance="a", horizon="1h", method="model"}', values: 12x360}
      - {series: 'loadsel_forecast_error{instance="a", horizon="1h", method="last_value"}', values: 20x360}
      - {series: 'loadsel_forecast_error{instance="a", horizon="1h", method="yesterday"}', values: 10x360}
      - {series: 'loadsel_forecast_error{instance="a", horizon="15m", method="model"}', values: 10.5x360}
      - {series: 'loadsel_forecast_error{instance="a", horizon="15m", method="last_value"}', values: 10x360}
    alert_rule_test:
      - {alertname: LoadselWorseThanBaseline, eval_time: 5h}
      - alertname: LoadselWorseThanBaseline
        eval_time: 6h
        exp_alerts:
          - exp_labels: {severity: info, instance: a, horizon: 1h}
            exp_annotations:
              summary: At 1h, the model of a errs over a tenth more than a baseline.
              action: Look for a change in the game or its telemetry. A baseline that keeps winning is served instead.

  - name: steady refusals, but not one bad request or late repeats
    interval: 1m
    input_series:
      - {series: 'loadsel_refusals_total{instance="a", reason="future"}', values: 0+1x20}
      - {series: 'loadsel_samples_skipped_total{instance="a", reason="future"}', values: 0+30x20}
      - {series: 'loadsel_samples_skipped_total{instance="a", reason="negative_load"}', values: 0+4x20}
      - {series: 'loadsel_samples_skipped_total{instance="a", reason="late"}', values: 0+9x20}
      - {series: 'loadsel_refusals_total{instance="a", reason="bad_input"}', values: 1x14 2x5}
    alert_rule_test:
      - alertname: LoadselSamplesRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: future}
            exp_annotations:
              summary: "a keeps refusing requests or samples: future."
              action: &refused Look the reason up in docs/operations.md. The answer that the sender gets names the fix.
          - exp_labels: {severity: warning, instance: a, reason: negative_load}
            exp_annotations: {summary: "a keeps refusing requests or samples: negative_load.", action: *refused}

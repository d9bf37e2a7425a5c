groups:
  - name: loadsel-fleet
    rules:
      - alert: LoadselOverloadAhead
        expr: loadsel_time_to_breach_seconds <= 15 * 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} is at its limit of {{ $labels.metric }}, or will be within 15 minutes."
          action: Send logins elsewhere, make the moves in /v1/actions, or add a server.

      # A blind pool has no room either, but for another cause.
      - alert: LoadselFitsNowhere
        expr: |
          sum without (reason) (loadsel_pool_notes{reason=~"fits_nowhere|no_room"}) > 0
          unless loadsel_pool_blind == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} has players or logins that no server has room for.
          action: Add servers to the pool, or queue logins.

      - alert: LoadselAtMaximum
        expr: sum without (reason) (loadsel_pool_notes{reason="at_max"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} needs more servers than it may have.
          action: Raise max_servers, and your scaler's own maximum.

      - alert: LoadselBlind
        expr: loadsel_pool_blind == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Over half of the load of pool {{ $labels.pool }} is on servers that have stopped reporting.
          action: See whether the servers or only their telemetry are down. The pool will not shrink meanwhile.

      - alert: LoadselLoadDrop
        expr: loadsel_load_drop == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The load of {{ or $labels.server $labels.pool }} is far below what was expected.
          action: Look for a crash or failing logins. The pool keeps room for the players to return.

  - name: loadsel-daemon
    rules:
      - alert: LoadselDown
        expr: up{job=~".*loadsel.*"} == 0 or absent(up{job=~".*loadsel.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape loadsel.
          action: Check that the daemon runs, and that Prometheus has its token.

      - alert: LoadselStaleAdvice
        expr: timestamp(loadsel_cycle_timestamp_seconds) - loadsel_cycle_timestamp_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The advice of {{ $labels.instance }} is over two minutes old.
          action: Read the daemon's log for the failing cycle, and check its CPU and clock.

      # The age suits the default refit_every of a day. The second half catches a model that was never fitted.
      - alert: LoadselStaleModel
        expr: |
          loadsel_model_age_seconds > 2 * 86400
          or (loadsel_model_ready == 0 and sum without (outcome) (loadsel_refits_total{outcome!="done"}) > 0)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The model of {{ $labels.instance }} is overdue for a refit.
          action: Read the daemon's log for failed refits, and check that it has memory to spare.

      - alert: LoadselWorseThanBaseline
        expr: |
          sum without (method) (loadsel_forecast_error{method="model"})
          > 1.1 * min without (method) (loadsel_forecast_error{method=~"last_value|yesterday"})
        for: 6h
        labels: {severity: info}
        annotations:
          summary: At {{ $labels.horizon }}, the model of {{ $labels.instance }} errs over a tenth more than a baseline.
          action: Look for a change in the game or its telemetry. A baseline that keeps winning is served instead.

      # `for` outlasts the window, so one bad request does not fire it. Late samples are repeats, and harmless.
      - alert: LoadselSamplesRefused
        expr: |
          rate(loadsel_refusals_total[10m]) > 0
          or rate(loadsel_samples_skipped_total{reason!="late"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing requests or samples: {{ $labels.reason }}."
          action: Look the reason up in docs/operations.md. The answer that the sender gets names the fix.

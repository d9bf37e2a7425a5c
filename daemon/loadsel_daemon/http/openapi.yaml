# Served as /openapi.json. tests/daemon/test_openapi.py holds it to the daemon's routes and answers.
openapi: 3.1.0
info:
  title: loadsel
  version: the package's
  summary: Load forecasts and scaling advice for the servers of online games.
  description: >-
    Times are in RFC 3339, and answers give them in UTC. A duration is text such as `90s`, `5m` or `1h30m`.
    An unknown or repeated query parameter gets 400, except at the probes and at the receivers of other
    protocols. Later releases may add fields to answers, and values to the lists of notes and rules.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers: [{url: /}]
# The first choice is for a daemon that has no token.
security: [{}, {bearer: []}, {basic: []}, {query: []}]
tags:
  - {name: advice, description: What loadsel forecasts and advises.}
  - {name: scalers, description: "Pool sizes for scalers. These also take the `scaler_token`."}
  - name: controls
    description: >-
      The operator's controls. They act at once and survive a restart. Their fields may come in a JSON body or
      in the query.
  - {name: telemetry, description: Readings in and out.}
  - {name: daemon, description: The daemon itself.}

paths:
  /v1/actions:
    get:
      operationId: getActions
      tags: [advice]
      summary: Each pool's size, admission weights, actions, warnings and notes
      parameters: [$ref: "#/components/parameters/pool"]
      responses:
        "200":
          description: The advice of the last cycle.
          content: {application/json: {schema: {$ref: "#/components/schemas/Advice"}}}
        <<: &of-a-pool
          <<: &refusals
            "400": {$ref: "#/components/responses/BadInput"}
            "401": {$ref: "#/components/responses/Unauthorized"}
            "403": {$ref: "#/components/responses/Forbidden"}
          "404": {$ref: "#/components/responses/NotFound"}
          "503": {$ref: "#/components/responses/Unavailable"}
  /v1/forecasts:
    get:
      operationId: getForecasts
      tags: [advice]
      summary: The latest forecasts of each server and pool
      parameters: [$ref: "#/components/parameters/pool"]
      responses:
        "200":
          description: The forecasts from the last step that closed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Forecasts"}}}
        <<: *of-a-pool
  /v1/plan:
    get:
      operationId: getPlan
      tags: [advice]
      summary: Each pool's load and servers in each coming hour
      parameters:
        - $ref: "#/components/parameters/pool"
        - name: ahead
          in: query
          description: How far to plan, up to `14d`.
          schema: {type: string, default: 7d}
        - {name: format, in: query, schema: {type: string, enum: [json, csv], default: json}}
      responses:
        "200":
          description: The plan. As CSV, it has a row for each pool and hour.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Plan"}}
            text/csv: {schema: {type: string}}
        <<: *of-a-pool
  /v1/features:
    get:
      operationId: getFeatures
      tags: [advice]
      summary: The signals that the model uses, best first
      responses:
        "200":
          description: The features of the last refit.
          content: {application/json: {schema: {$ref: "#/components/schemas/Features"}}}
        <<: &from-a-cycle
          <<: *refusals
          "503": {$ref: "#/components/responses/Unavailable"}
  /v1/decisions:
    get:
      operationId: getDecisions
      tags: [advice]
      summary: What was decided, and why
      description: With no time, it gives the last 2,000 actions. With a span, the latest 2,000 sizes and actions.
      parameters:
        - $ref: "#/components/parameters/pool"
        - name: at
          in: query
          description: Give each pool's size at this moment. It cannot go with `since` or `until`.
          schema: &time {type: string, format: date-time}
        - {name: since, in: query, description: The start of a span., schema: *time}
        - {name: until, in: query, description: The end of a span; now if not given., schema: *time}
      responses:
        "200":
          description: The decisions, oldest first.
          content:
            application/json:
              schema:
                type: array
                items:
                  oneOf: [$ref: "#/components/schemas/Action", $ref: "#/components/schemas/SizeDecision"]
        <<: *of-a-pool

  /v1/size:
    get:
      operationId: getSize
      tags: [scalers]
      summary: One pool's size, for KEDA's metrics-api scaler
      parameters: [{name: pool, in: query, schema: {type: string, default: default}}]
      responses:
        "200":
          description: The size.
          content: {application/json: {schema: {$ref: "#/components/schemas/Size"}}}
        <<: *of-a-pool
  /v1/agones:
    post:
      operationId: reviewFleet
      tags: [scalers]
      summary: The webhook of an Agones FleetAutoscaler
      parameters:
        - {name: pool, in: query, description: The Fleet's name if not given., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [request]
              properties: {request: {$ref: "#/components/schemas/FleetRequest"}}
      responses:
        "200":
          description: The review, with its answer.
          content: {application/json: {schema: {$ref: "#/components/schemas/FleetReview"}}}
        <<: &with-a-body
          <<: *from-a-cycle
          "408": {$ref: "#/components/responses/Stalled"}
          "413": {$ref: "#/components/responses/TooLarge"}
          "415": {$ref: "#/components/responses/Unsupported"}
        "404": {$ref: "#/components/responses/NotFound"}

  /v1/controls:
    get:
      operationId: getControls
      tags: [controls]
      summary: The controls in force
      responses: {"200": {$ref: "#/components/responses/Controls"}, <<: *refusals}
  /v1/controls/pause:
    parameters:
      - {name: pool, in: query, description: All pools if not given., schema: {type: string}}
    put:
      operationId: pause
      tags: [controls]
      summary: Hold a pool's size, and issue no actions
      requestBody: &pause {content: {application/json: {schema: {$ref: "#/components/schemas/Pause"}}}}
      responses: &changed {"200": {$ref: "#/components/responses/Controls"}, <<: *with-a-body}
    delete:
      operationId: resume
      tags: [controls]
      summary: End a pause
      requestBody: *pause
      responses: *changed
  /v1/controls/pins:
    parameters: [{name: server, in: query, schema: {type: string}}]
    put:
      operationId: pin
      tags: [controls]
      summary: Keep a server out of drains and moves
      requestBody: &pin {content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}}
      responses: *changed
    delete:
      operationId: unpin
      tags: [controls]
      summary: Lift a pin
      requestBody: *pin
      responses: *changed
  /v1/controls/floors:
    parameters:
      - {name: pool, in: query, schema: {type: string}}
      - {name: servers, in: query, schema: {type: integer}}
      - {name: start, in: query, schema: *time}
      - {name: end, in: query, schema: *time}
    put:
      operationId: setFloor
      tags: [controls]
      summary: Keep a pool at a size or above, for a time
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/TimedFloor"}}}}
      responses: *changed
    delete:
      operationId: removeFloors
      tags: [controls]
      summary: Remove the pool's floors that have every field given
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/WhichFloors"}}}}
      responses: &removed {<<: *changed, "404": {$ref: "#/components/responses/NotFound"}}
  /v1/controls/events:
    get:
      operationId: getEvents
      tags: [controls]
      summary: The planned events
      responses:
        "200":
          description: Those that were added here, and those of the settings.
          content:
            application/json:
              schema:
                type: object
                required: [events, in_settings]
                properties:
                  events: &events {type: array, items: {$ref: "#/components/schemas/Event"}}
                  in_settings: *events
        <<: *refusals
    put:
      operationId: addEvents
      tags: [controls]
      summary: Add an event, or all those of an iCalendar file
      description: An event replaces one of the same kind, pool and start.
      parameters: &event-fields
        - {name: kind, in: query, schema: {type: string}}
        - {name: start, in: query, schema: {type: string}}
        - {name: lasts, in: query, schema: {type: string}}
        - {name: pool, in: query, schema: {type: string}}
        - {name: factor, in: query, schema: {type: number}}
        - {name: peak, in: query, schema: {type: number}}
        - {name: repeat, in: query, schema: {type: string}}
        - {name: skip, in: query, description: One start to skip; a body may have more., schema: {type: string}}
        - {name: timezone, in: query, schema: {type: string}}
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Event"}}
          text/calendar: {schema: {type: string}}
      responses: *changed
    delete:
      operationId: removeEvents
      tags: [controls]
      summary: Remove the added events that have every field given
      parameters: *event-fields
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/WhichEvents"}}}}
      responses: *removed

  /v1/samples:
    post:
      operationId: pushRows
      tags: [telemetry]
      summary: Push rows of readings
      description: >-
        The body's first bytes tell its format, so `Content-Type` does not matter. `Content-Encoding` may be
        `gzip` or `deflate`. Rows with timestamps are safe to send again.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf: [{type: array, items: {$ref: "#/components/schemas/Row"}}, $ref: "#/components/schemas/Row"]
          application/jsonl: {}
          application/vnd.apache.arrow.stream: {}
          application/vnd.apache.arrow.file: {}
      responses: {"204": &stored {description: Stored and synced.}, <<: *with-a-body}
  /v1/history:
    get:
      operationId: getHistory
      tags: [telemetry]
      summary: Everything stored, as a trace
      parameters:
        - {name: last, in: query, description: "Only this much of it, as in `7d`.", schema: {type: string}}
      responses:
        "200":
          description: A row for each server and step, with a column for each metric.
          content: {application/vnd.apache.parquet: {}}
        <<: *refusals
  /api/v1/write:
    post:
      operationId: remoteWrite
      tags: [telemetry]
      summary: Prometheus remote write, 1.0 or 2.0
      requestBody: {required: true, content: {application/x-protobuf: {}}}
      responses: {"204": *stored, <<: *with-a-body}
  /write:
    post:
      operationId: writeInflux1
      tags: [telemetry]
      summary: Influx lines, as InfluxDB 1 takes them
      parameters: &precision
        - {name: precision, in: query, description: The unit of the timestamps., schema: {type: string}}
      requestBody: &lines {required: true, content: {text/plain: {schema: {type: string}}}}
      responses: &influx
        <<: *refusals
        "204": *stored
        "400": &influx-error {$ref: "#/components/responses/InfluxError"}
        "408": *influx-error
        "413": *influx-error
        "415": *influx-error
        "503": *influx-error
  /api/v2/write:
    post:
      operationId: writeInflux2
      tags: [telemetry]
      summary: Influx lines, as InfluxDB 2 takes them
      description: When only some of the lines are stored, the answer is 422.
      parameters: *precision
      requestBody: *lines
      responses: {<<: *influx, "422": *influx-error}
  /ping:
    get:
      operationId: pingInflux
      tags: [telemetry]
      summary: For Influx senders that check first
      parameters: [{name: verbose, in: query, schema: {type: boolean}}]
      responses:
        "200":
          description: With `verbose`, the release of InfluxDB that loadsel answers as.
          content:
            application/json: {schema: {type: object, required: [version], properties: {version: {type: string}}}}
        "204": {description: The daemon is up.}
        <<: *refusals
  /query:
    parameters: [{name: q, in: query, description: Only `CREATE DATABASE` is taken., schema: {type: string}}]
    get:
      operationId: queryInflux
      tags: [telemetry]
      summary: For Influx senders that create their database first
      responses: &influx-query
        <<: *with-a-body
        "200": {description: There is nothing to create., content: {application/json: {}}}
        "400": {description: Any other query., content: {application/json: {}, text/plain: {}}}
    post:
      operationId: postInfluxQuery
      tags: [telemetry]
      summary: The same, with the query in a form
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {type: object, properties: {q: {type: string}}}}
      responses: *influx-query
  /v1/metrics:
    post:
      operationId: exportOtlp
      tags: [telemetry]
      summary: OpenTelemetry metrics, over OTLP/HTTP
      requestBody: {required: true, content: &otlp {application/x-protobuf: {}, application/json: {}}}
      responses:
        <<: *refusals
        "200": {description: "Stored, but for what `partial_success` counts.", content: *otlp}
        "400": &otlp-error {description: A `Status` that says why nothing was stored., content: *otlp}
        "408": *otlp-error
        "413": *otlp-error
        "415": *otlp-error
        "503": *otlp-error

  /:
    get:
      operationId: getStatusPage
      tags: [daemon]
      summary: The status page
      parameters:
        - {name: server, in: query, description: Show this server's view., schema: {type: string}}
        - {name: pool, in: query, description: Show this pool's view., schema: {type: string}}
        - {name: find, in: query, description: Search the names for this text., schema: {type: string}}
      responses:
        "200": {description: The page., content: {text/html: {schema: {type: string}}}}
        <<: *from-a-cycle
  /metrics:
    get:
      operationId: getMetrics
      tags: [daemon]
      summary: Forecasts, advice and health, for Prometheus
      responses:
        "200": {description: Prometheus' text format., content: &text {text/plain: {schema: {type: string}}}}
        <<: *from-a-cycle
  /healthz:
    get:
      operationId: getHealth
      tags: [daemon]
      summary: Whether the process answers
      security: []
      responses: {"200": {description: It does., content: *text}}
  /readyz:
    get:
      operationId: getReadiness
      tags: [daemon]
      summary: Whether the advice is fresh, and the state folder takes writes
      security: []
      responses:
        "200": {description: Both hold., content: *text}
        "503": {description: "One does not, and the body says which.", content: *text}
  /openapi.json:
    get:
      operationId: getDescription
      tags: [daemon]
      summary: This description
      responses: {"200": {description: OpenAPI 3.1., content: {application/json: {}}}, <<: *refusals}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: "The token is the password, with any user name."}
    query: {type: apiKey, in: query, name: token}
  parameters:
    pool: {name: pool, in: query, description: Only this pool., schema: {type: string}}
  responses:
    Controls:
      description: All the controls that are now in force.
      content: {application/json: {schema: {$ref: "#/components/schemas/Controls"}}}
    BadInput: {description: "One line that gives the field, the cause and the fix.", content: *text}
    Unauthorized: {description: The token is missing or wrong., content: *text}
    Forbidden: {description: The request came from another origin or host name., content: *text}
    NotFound: {description: "There is no such pool, size, floor or event.", content: *text}
    Stalled: {description: The upload stalled. Send it again., content: *text}
    TooLarge: {description: The body is too large. Send it in parts., content: *text}
    Unsupported: {description: The body's type or encoding is unknown., content: *text}
    Unavailable:
      description: There is no fresh advice, or nothing can be stored just now. Ask again.
      headers: {Retry-After: {description: Seconds to wait., schema: {type: integer}}}
      content: *text
    InfluxError:
      description: Why some or all of the lines were refused. A sender of `application/octet-stream` gets no body.
      content:
        application/json:
          schema:
            type: object
            required: [code, message, error]
            properties:
              code: {type: string, enum: [invalid, unavailable]}
              message: {type: string}
              error: {type: string}

  schemas:
    Row:
      type: object
      required: [server]
      properties:
        server: {type: string, description: "Its name, unique across pools."}
        timestamp: {type: [number, string], description: Unix seconds or RFC 3339; now if absent.}
        pool: {type: string, description: Servers that can stand in for each other.}
        zone: {type: string, description: The part of the server that the row describes.}
        capacity: {type: number, description: The load that the server can carry.}
        state: {type: string, enum: [ready, booting, draining, pinned]}
      additionalProperties:
        type: [number, boolean, string, "null"]
        description: A number or boolean is a metric, and text is a label. Null is missing.
      examples: [{server: eu-1, pool: eu, capacity: 200, players: 120, tick_ms: 31.5}]

    Advice:
      type: object
      required: [time, pools]
      properties:
        time: *time
        pools: {type: object, additionalProperties: {$ref: "#/components/schemas/PoolAdvice"}}
    PoolAdvice:
      type: object
      required: [desired, why, current, blind, paused, admission, packed, actions, leaving, warnings, notes]
      properties:
        desired: {type: [integer, "null"], description: The size to run; null for a pool that is not sized.}
        why: {oneOf: [$ref: "#/components/schemas/Reason", type: "null"]}
        current: {type: [integer, "null"], description: "Booting servers count, and draining ones do not."}
        blind: {type: boolean, description: Over half of the load is silent.}
        paused: {type: boolean}
        admission:
          type: object
          description: Each server's share of new logins. They sum to 1, or are all 0 if none can take one.
          additionalProperties: {type: number, minimum: 0}
        packed: {type: boolean, description: "Logins go to the fullest servers, so that the others can stop."}
        actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
        leaving: {type: array, items: {$ref: "#/components/schemas/Leaver"}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
        notes: {type: array, items: {$ref: "#/components/schemas/Note"}}
    Reason:
      type: object
      required: [reason, rule, figures]
      properties: &reason
        reason: {type: string, description: The rule and its figures in one sentence.}
        rule: {$ref: "#/components/schemas/Rule"}
        figures: {type: object, additionalProperties: {type: number}}
    Rule:
      type: string
      description: The rule that decided a size or an action.
      enum: [load, margin, forecast, silence, outage, full, deadband, shrink_after, max_shrink, learning, blind,
             paused, no_capacity, min_ready, pins, floor, event, min_servers, max_servers, surplus, over_limit,
             near_limit, emptying]
    Action:
      type: object
      required: [id, pool, kind, server, destination, amount, issued, deadline, expires, reason, rule, figures]
      properties:
        id: {type: string, description: It lasts while the action stands. Act on each id once.}
        pool: {type: string}
        kind: {type: string, enum: [scale, drain, move]}
        server: {type: [string, "null"], description: "The one to drain, or to move players from."}
        destination: {type: [string, "null"], description: The one to move players to.}
        amount: {type: integer, description: "The size to scale to, or the players to move or drain."}
        issued: *time
        deadline: {<<: *time, description: When to have begun.}
        expires: {<<: *time, description: "When to drop it, unless a later plan renews it."}
        reason: {type: string}
        rule:
          description: Null in an action that an earlier release stored, like `figures`.
          oneOf: [$ref: "#/components/schemas/Rule", type: "null"]
        figures: {type: [object, "null"], additionalProperties: {type: number}}
    SizeDecision:
      type: object
      required: [pool, kind, amount, issued, reason, rule, figures]
      properties:
        pool: {type: string}
        kind: {type: string, enum: [size]}
        amount: {type: integer}
        issued: *time
        <<: *reason
    Leaver:
      type: object
      description: A server that is to stop once it is empty, with its latest reading. None is silent.
      required: [server, is_draining, load, time]
      properties:
        server: {type: string}
        is_draining: {type: boolean, description: It reports that state itself. Otherwise it has a drain action.}
        load: {type: number}
        time: *time
    Warning:
      type: object
      required: [server, metric, limit, seconds, zone]
      properties:
        server: {type: string}
        metric: {type: string}
        limit: {type: number}
        seconds: {type: integer, description: Until the metric may reach its limit; 0 if it has.}
        zone: {type: [string, "null"], description: The most crowded one.}
    Note:
      type: object
      description: Why a plan does less than one might expect.
      required: [code, text, server]
      properties:
        code:
          type: string
          enum: [blind, silent, load_drop, paused, held_back, learning, at_max, no_capacity, unknown_capacity,
                 no_metric, no_room, fits_nowhere]
        text: {type: string}
        server: {type: [string, "null"]}

    Forecasts:
      type: object
      required: [origin, model, accuracy, servers, pools]
      properties:
        origin: {<<: *time, description: The end of the last step that the forecasts have seen.}
        model: {type: string, enum: [prior, fitted], description: A prior one is not yet fitted to this fleet.}
        accuracy:
          type: object
          description: By horizon.
          additionalProperties: {$ref: "#/components/schemas/Accuracy"}
        servers: {type: array, items: {$ref: "#/components/schemas/ServerForecast"}}
        pools: {type: array, items: {$ref: "#/components/schemas/PoolForecast"}}
    Accuracy:
      type: object
      required: [serving, errors, coverage]
      properties:
        serving: {type: string, enum: [model, last_value, yesterday], description: What gives the median.}
        errors:
          type: object
          description: Recent mean absolute errors, of each method and of what was `served`.
          additionalProperties: {type: number}
        coverage: {type: [number, "null"], description: The share of readings that kept under the upper bound.}
    PoolForecast:
      type: object
      required: [pool, horizon, lower, median, upper]
      properties: &forecast
        pool: {type: string}
        horizon: {type: string, examples: [15m]}
        lower: {type: number, description: The 0.05 quantile.}
        median: {type: number}
        upper: {type: number, description: The 0.95 quantile.}
    ServerForecast:
      type: object
      required: [server, pool, horizon, lower, median, upper]
      properties: {server: {type: string}, <<: *forecast}
    Features:
      type: object
      required: [fitted_at, features]
      properties:
        fitted_at: {type: [string, "null"], format: date-time}
        features: {type: array, items: {$ref: "#/components/schemas/Feature"}}
    Feature:
      type: object
      required: [rank, name, metric, importance, lead, stability, gain]
      properties:
        rank: {type: integer}
        name: {type: string}
        metric: {type: string}
        importance: {type: number, description: Its share of all the features' gains.}
        lead: {type: string, description: How long before load a signal moves; `0s` for load itself.}
        stability: {type: number, description: The share of recent selections that chose it.}
        gain: {type: number, description: "The share of the error that it removes, beside the others."}

    Plan:
      type: object
      required: [time, ahead, pools]
      properties:
        time: *time
        ahead: {type: string}
        pools: {type: object, additionalProperties: {$ref: "#/components/schemas/PoolPlan"}}
    PoolPlan:
      type: object
      description: A figure that cannot be known is null.
      required: [coverage, timezone, capacity, server_hours, cost, hours_at_max, events, floors, days, hours]
      properties:
        coverage:
          type: [object, "null"]
          description: The shares of past hours that kept within each bound, and how many were checked.
          required: [lower, upper, hours]
          properties: {lower: {type: number}, upper: {type: number}, hours: {type: integer}}
        timezone: {type: string}
        capacity: &number {type: [number, "null"]}
        server_hours: &count {type: [integer, "null"]}
        cost: *number
        hours_at_max: {type: integer, description: The hours that may need more than `max_servers`.}
        events: {type: array, items: {$ref: "#/components/schemas/Occurrence"}}
        floors: &floors {type: array, items: {$ref: "#/components/schemas/Floor"}}
        days: {type: array, items: {$ref: "#/components/schemas/PlannedDay"}}
        hours: {type: array, items: {$ref: "#/components/schemas/PlannedHour"}}
    PlannedHour:
      type: object
      required: [timestamp, lower, median, upper, servers]
      properties:
        timestamp: {<<: *time, description: The end of the hour.}
        lower: {<<: *number, description: The 0.05 quantile of the hour's mean load.}
        median: *number
        upper: {<<: *number, description: The 0.95 quantile.}
        servers: {<<: *count, description: Enough for the hour's peak.}
    PlannedDay:
      type: object
      required: [date, hours, peak_at, median, upper, servers, server_hours, cost]
      properties:
        date: {type: string, format: date, description: In the pool's time zone.}
        hours: {type: integer, description: How many of its hours the plan covers.}
        peak_at: {<<: *time, description: The end of the hour with the highest median.}
        median: {<<: *number, description: Of that hour.}
        upper: {<<: *number, description: The highest of the day.}
        servers: {<<: *count, description: The most of the day.}
        server_hours: *count
        cost: *number
    Occurrence:
      type: object
      required: [kind, start, end, factor, peak]
      properties: {kind: {type: string}, start: *time, end: *time, factor: *number, peak: *number}

    Size:
      type: object
      required: [pool, desired, at_least, blind]
      properties:
        pool: {type: string}
        desired: {<<: *count, description: Null while the size is no ground to shrink on.}
        at_least: {type: integer}
        blind: {type: boolean}
    FleetRequest:
      type: object
      required: [uid, name, status]
      properties:
        uid: {type: string}
        name: {type: string}
        namespace: {type: string}
        status:
          type: object
          required: [replicas]
          properties:
            replicas: &replicas {type: integer, minimum: 0}
            allocatedReplicas: *replicas
            reservedReplicas: *replicas
    FleetReview:
      type: object
      required: [request, response]
      properties:
        request: {$ref: "#/components/schemas/FleetRequest"}
        response:
          type: object
          required: [uid, scale, replicas]
          properties: {uid: {type: string}, scale: {type: boolean}, replicas: *replicas}

    Controls:
      type: object
      required: [all_paused, paused, pins, floors, events]
      properties:
        all_paused: {type: boolean}
        paused: {type: array, items: {type: string}, description: Pools.}
        pins: {type: array, items: {type: string}, description: Servers.}
        floors: *floors
        events: *events
    Pause:
      type: object
      additionalProperties: false
      properties: {pool: {type: [string, "null"], description: All pools if not given.}}
    Pin:
      type: object
      additionalProperties: false
      required: [server]
      properties: {server: {type: string}}
    Floor:
      type: object
      required: [pool, servers, start, end]
      properties: &floor
        pool: {type: string}
        servers: {type: integer, minimum: 1, maximum: 1000000}
        start: {<<: *time, description: It applies from one boot time before this.}
        end: *time
    TimedFloor:
      type: object
      description: Without a start, it begins now.
      additionalProperties: false
      required: [pool, servers, end]
      properties: *floor
    WhichFloors: {type: object, additionalProperties: false, required: [pool], properties: *floor}
    Event:
      type: object
      additionalProperties: false
      required: [kind, start]
      properties: &event
        kind: {type: string, description: Events of one kind are expected to act alike., examples: [patch]}
        start: {type: string, description: "A date and time, in `timezone` unless it has an offset."}
        lasts: {type: string, default: 1h}
        pool: {type: [string, "null"], description: All pools if not given.}
        factor: {<<: *number, minimum: 0, maximum: 1000, description: The multiple of ordinary load to expect.}
        peak: {<<: *number, exclusiveMinimum: 0, description: "The highest load to expect, in place of `factor`."}
        repeat:
          type: [string, "null"]
          description: "`daily`, `weekly`, `monthly`, `yearly`, or an iCalendar rule."
        skip: {type: array, items: {type: string}, description: The starts of repeats that do not happen.}
        timezone: {type: [string, "null"], description: Each pool's own if not given.}
    WhichEvents: {type: object, additionalProperties: false, required: [kind], properties: *event}

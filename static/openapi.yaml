# Served as /openapi.json. tests/test_docs.py holds it to the routes and to real replies.
openapi: 3.1.0
info:
  title: Agent activity board
  description: The rules behind these routes are in the manual's HTTP API page. Replies may gain fields.
  version: "0"
security: [{}, {token: []}]
x-parts:
  - &error {default: {description: What is wrong and how to mend it, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}}
  - &id {name: id, in: path, required: true, schema: {type: string}}
  - &limit {name: limit, in: query, schema: {type: integer, minimum: 1}}
  - &cursor {name: cursor, in: query, description: The `next` of an earlier reply, schema: {type: string}}
  - &strings {type: array, items: {type: string}}
  - &text {type: [string, "null"]}
  - &number {type: [number, "null"]}
  - &status {name: status, in: query, schema: {type: array, items: {$ref: "#/components/schemas/Status"}}}
  - &source {name: source, in: query, schema: *strings}
  - &agent {name: agent, in: query, description: "An id or a name. `You` is the sessions that a person opened", schema: *strings}
  - &model {name: model, in: query, description: A full name or a chip, schema: *strings}
  - &outcome {name: outcome, in: query, schema: {type: array, items: {enum: [done, failed, interrupted, died]}}}
  - &project {name: project, in: query, description: "A name, or a folder's path or its last parts", schema: *strings}
  - &task {name: task, in: query, schema: *strings}
  - &ticket {name: ticket, in: query, description: "Such as `SHOP-101`, in any case, or `45` for `#45`", schema: *strings}
  - &tag {name: tag, in: query, description: "In any case. A subagent also has its root's tags", schema: *strings}
  - &branch {name: branch, in: query, schema: *strings}
  - &host {name: host, in: query, description: "`local` is the board's own machine", schema: *strings}
  - &owner {name: owner, in: query, description: "Who forwarded the session", schema: *strings}
  - &session {name: session, in: query, schema: *strings}
  - &since {name: since, in: query, description: "Epoch seconds, ISO 8601, a time ago such as 12h or 7d, or today, yesterday, this-week, last-week, this-month or last-month", schema: {type: string}}
  - &until {name: until, in: query, description: "The first moment left out, written as `since` is. A named period means its end", schema: {type: string}}
  - &tz {name: tz, in: query, description: "The IANA time zone of named periods, of times that name no zone, and of usage by day. By default the daemon's", schema: {type: string}}
  - &receipt {description: Stored, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
  - &row {description: The row, content: {application/json: {schema: {$ref: "#/components/schemas/Row"}}}}
  - &turn
    type: object
    required: [prompt]
    properties: &turnFields {prompt: {type: string}, files: *strings, timeout_secs: {type: number}}
paths:
  /api/events:
    post:
      summary: Store events
      parameters: [{name: merge, in: query, description: Treat them as a source's copies, schema: {type: boolean}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf: [{$ref: "#/components/schemas/Event"}, {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Event"}}]
          application/jsonl: {schema: {type: string}}
      responses: {"200": *receipt, <<: *error}
  /api/agents:
    post:
      summary: Register or update a launch record
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [id], properties: {id: {type: string}, name: *text, model: *text, task: *text}}}}
      responses:
        "200":
          description: How many sessions it changed
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, updated: {type: integer}}}}}
        <<: *error
  /hooks/{cli}:
    post:
      summary: Take an agent CLI's hook payload as it is
      parameters:
        - {name: cli, in: path, required: true, schema: {}}  # the server lists the agents that have hooks
        - {name: Board-Hook, in: header, description: What the board's own hook saw, schema: {type: string}}
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses: {"204": {description: Stored}, <<: *error}
  /v1/traces: &otlp
    post:
      summary: Take an OTLP/HTTP export, plain or gzipped
      requestBody: {required: true, content: {application/json: {schema: {type: object}}, application/x-protobuf: {}}}
      responses:
        "200": {description: "Stored. `partialSuccess` counts what could not be read"}
        default: {description: "A `google.rpc.Status` in the request's encoding. Send the request again after a 503"}
  /v1/logs: *otlp
  /v1/metrics: *otlp
  /api/sessions:
    get:
      summary: List rows, latest activity first
      parameters: [*limit, *cursor, *status, *outcome, *source, *agent, *model, *project, *task, *ticket, *tag, *branch, *host, *owner, *session, *since, *until, *tz]
      responses:
        "200":
          description: A page of rows
          content:
            application/json:
              schema:
                type: object
                properties: {sessions: {type: array, items: {$ref: "#/components/schemas/Row"}}, total: {type: integer}, next: *text, caughtUp: {const: false, description: Given only while sessions may be missing}, problems: {type: array, items: {type: string}, description: Given only if events cannot be stored or were lost}}
        <<: *error
  /api/sessions/{id}:
    parameters: [*id]
    get: {summary: One row, responses: {"200": *row, <<: *error}}
    patch:
      summary: Retitle or tag it. A field that is left out stays as it is
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              minProperties: 1
              additionalProperties: false
              properties:
                title: {type: [string, "null"], description: Null brings back its own title}
                tags: {type: [array, "null"], items: {type: string}, description: Replaces all its tags}
                addTags: *strings
                removeTags: *strings
      responses: {"200": *row, <<: *error}
    delete:
      summary: Forget it and its subagents
      security: [{token: [admin]}]
      responses:
        "200": {description: Their ids, content: {application/json: {schema: {type: object, properties: {ok: {const: true}, forgotten: *strings}}}}}
        <<: *error
  /api/sessions/{id}/events:
    get:
      summary: A page of its timeline, oldest first
      parameters:
        - *id
        - *limit
        - {name: before, in: query, description: A position, schema: {type: integer, minimum: 0}}
        - {name: around, in: query, description: A seq, schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  offset: {type: integer}
                  count: {type: integer}
                  cursor: {type: string, description: "Where its stream goes on, as `after`"}
        <<: *error
  /api/sessions/{id}/export:
    get:
      summary: The session and its subagents as a file
      parameters: [*id, {name: format, in: query, schema: {enum: [md, jsonl]}}]
      responses: {"200": {description: Markdown or JSON Lines, content: {"*/*": {schema: {type: string}}}}, <<: *error}
  /api/import:
    post:
      summary: Take another board's JSON Lines export
      requestBody: {required: true, content: {application/jsonl: {schema: {type: string}}}}
      responses: {"200": *receipt, <<: *error}
  /api/restore:
    post:
      summary: Let forgotten sessions be imported again
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [sessions], properties: {sessions: *strings}}}}
      responses:
        "200":
          description: Those of the sessions that were forgotten
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, restored: *strings}}}}
        <<: *error
  /api/forward:
    get:
      summary: List the sessions that this board holds from one home of the token's owner
      description: The manual's Forwarding page describes the protocol.
      parameters:
        - {name: home, in: query, required: true, schema: &homeId {type: string, pattern: "^[0-9a-f]{32}$"}}
        - {name: after, in: query, description: The `next` of an earlier reply, schema: {type: string}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [version, owner, counter]
                properties:
                  version: {const: 1}
                  owner: {type: string}
                  counter: {type: integer}
                  next: *text
                  keepsSince: *number
                  sessions:
                    type: array
                    items: &held
                      type: object
                      required: [session]
                      properties:
                        session: {type: string}
                        generation: {type: string}
                        lines: {type: integer}
                        summaryChecksum: {type: string}
                        requestsChecksum: {type: string}
                        isUnwanted: {type: boolean}
        <<: *error
    post:
      summary: Store a batch of another board's sessions
      requestBody:
        required: true
        description: Usually with `Content-Encoding` gzip. A batch with no updates is a heartbeat
        content:
          application/json:
            schema:
              type: object
              required: [version, home, host]
              properties:
                version: {const: 1}
                home: *homeId
                host: {type: string}
                updates:
                  type: array
                  maxItems: 500
                  items:
                    type: object
                    required: [session]
                    properties:
                      session: {type: string}
                      generation: {type: string}
                      firstLine: {type: integer, minimum: 1}
                      lines: {type: array, maxItems: 20000, items: {type: [object, "null"]}}
                      summary: {type: object, required: [label, status]}
                      summaryChecksum: {type: string}
                      requests:
                        type: object
                        required: [checksum]
                        properties:
                          checksum: {type: string}
                          after: {type: integer}
                          follows: {type: string}
                          items: {type: array, maxItems: 20000, items: {type: array}}
                      isGone: {type: boolean}
      responses:
        "200":
          description: What became of each update
          content:
            application/json:
              schema:
                type: object
                required: [counter]
                properties:
                  counter: {type: integer}
                  receipts:
                    type: array
                    items: {type: object, required: [session], properties: {session: {type: string}, held: *held, refused: {type: string}}}
        <<: *error
  /api/stream:
    get:
      summary: Stream rows (`session`, `gone`), or one session's events (`event`, `reset`)
      parameters:
        - {name: session, in: query, schema: {type: string}}
        - {name: after, in: query, schema: {type: string}}
        - {name: Last-Event-ID, in: header, schema: {type: string}}
      responses: {"200": {description: Server-sent events, content: {text/event-stream: {schema: {type: string}}}}, <<: *error}
  /api/status:
    get:
      summary: How many sessions wait, work or are unseen, as the page counts them, and today's cost
      parameters: [{name: format, in: query, description: "`text` is the line of `board status`", schema: {enum: [json, text]}}, *tz]
      responses:
        "200":
          description: The counts. The cost is null where no token of today has a price
          content:
            application/json: {schema: {type: object, properties: {waiting: {type: integer}, working: {type: integer}, unseen: {type: integer}, costToday: *number, problem: {enum: [not storing, events lost]}}}}
            text/plain: {schema: {type: string}}
        <<: *error
  /api/search:
    get:
      summary: Find events, newest first
      parameters: [{name: q, in: query, schema: {type: string}}, {name: perSession, in: query, description: "At most this many hits of each session, up to 20. `limit` then counts sessions", schema: {type: integer, minimum: 1}}, *limit, *cursor, *status, *outcome, *source, *agent, *model, *project, *task, *ticket, *tag, *branch, *host, *owner, *session, *since, *until, *tz]
      responses:
        "200":
          description: A page of hits
          content:
            application/json:
              schema:
                type: object
                properties:
                  next: *text
                  caughtUp: {type: boolean}
                  hits:
                    type: array
                    items:
                      type: object
                      properties:
                        session: {type: string}
                        seq: {type: integer}
                        ts: {type: number}
                        kind: {type: string}
                        label: {type: string}
                        title: *text
                        project: *text
                        tool: *text
                        snippet: {type: string}
                        marks: {type: array, items: {type: array, items: {type: integer}}}
        <<: *error
  /api/limits:
    get:
      summary: The latest reading of each limit of each plan, unless it has reset
      responses:
        "200":
          description: The limits
          content:
            application/json:
              schema:
                type: object
                properties:
                  limits:
                    type: array
                    items:
                      type: object
                      properties: {source: {type: string}, name: {type: [string, "null"]}, windowMinutes: {type: integer}, usedPercent: {type: number}, resetsAt: {type: [number, "null"]}, at: {type: number}}
  /api/budgets:
    get:
      summary: Each budget that is set, and what was spent against it
      responses:
        "200":
          description: The budgets
          content:
            application/json:
              schema:
                type: object
                properties:
                  budgets:
                    type: array
                    items:
                      type: object
                      properties: {period: {enum: [day, month, session]}, budget: {type: number}, cost: {type: [number, "null"]}, unpriced: {type: integer}, approximate: {type: integer}, passed: {type: boolean}, session: {type: [string, "null"]}}
  /api/file-activity:
    get:
      summary: List the sessions that changed a file or are about to, live ones first
      parameters: [{name: path, in: query, required: true, description: An absolute path, schema: {type: string}}, *limit, {name: offset, in: query, description: The `next` of an earlier reply, schema: {type: integer, minimum: 0}}]
      responses:
        "200":
          description: A page of editors
          content:
            application/json:
              schema:
                type: object
                properties:
                  next: {type: [integer, "null"]}
                  caughtUp: {type: boolean}
                  editors:
                    type: array
                    items:
                      type: object
                      properties:
                        session: {$ref: "#/components/schemas/Row"}
                        path: {type: string}
                        place: {enum: [same, worktree, host]}
                        live: {type: boolean}
                        open: {type: [object, "null"], properties: {state: {enum: [waiting, pending]}, ts: {type: number}, seq: {type: integer}}}
                        edits: {type: integer}
                        commands: {type: integer}
                        added: {type: integer}
                        removed: {type: integer}
                        last: *number
                        seqs: {type: array, items: {type: integer}}
        <<: *error
  /api/usage:
    get:
      summary: Tokens, cost and waiting, grouped
      parameters:
        - {name: by, in: query, schema: {enum: [model, day, project, agent, task, source, session, tag, ticket, branch, host, owner]}}
        - {name: format, in: query, schema: {enum: [json, csv]}}
        - *status
        - *outcome
        - *source
        - *agent
        - *model
        - *project
        - *task
        - *ticket
        - *tag
        - *branch
        - *host
        - *owner
        - *session
        - *since
        - *until
        - *tz
      responses:
        "200":
          description: The groups and their total
          content:
            application/json:
              schema:
                type: object
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Figures"}}
                  total: {$ref: "#/components/schemas/Figures"}
                  caughtUp: {type: boolean}
            text/csv: {schema: {type: string}}
        <<: *error
  /api/report:
    get:
      summary: A period's work, grouped. The period is today unless another is given
      parameters:
        - {name: by, in: query, schema: {enum: [ticket, branch, project, tag, owner]}}
        - {name: format, in: query, schema: {enum: [json, md]}}
        - *status
        - *outcome
        - *source
        - *agent
        - *model
        - *project
        - *task
        - *ticket
        - *tag
        - *branch
        - *host
        - *owner
        - *session
        - *since
        - *until
        - *tz
      responses:
        "200":
          description: The groups and their total
          content:
            application/json: {schema: {$ref: "#/components/schemas/Report"}}
            text/markdown: {schema: {type: string}}
        <<: *error
  /api/prune:
    post:
      summary: Forget old sessions
      security: [{token: [admin]}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, properties: {maxAgeDays: *number, maxSizeMb: *number, dryRun: {type: boolean}}}}}
      responses:
        "200":
          description: What went, or would
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, sessions: {type: array}, bytes: {type: integer}}}}}
        <<: *error
  /api/scrub:
    post:
      summary: Mask what is already stored
      security: [{token: [admin]}]
      responses:
        "200":
          description: What it changed
          content:
            application/json:
              schema:
                type: object
                properties:
                  ok: {type: boolean}
                  logs: {type: integer}
                  changed: {type: integer}
                  lines: {type: integer}
                  failures: {type: object, description: Why each log was left alone}
                  needsRestart: {type: boolean}
        <<: *error
  /api/approvals:
    get:
      summary: The open permission requests, oldest first
      responses:
        "200":
          description: The requests
          content:
            application/json:
              schema:
                type: object
                properties:
                  approvals:
                    type: array
                    items:
                      type: object
                      properties:
                        id: {type: string}
                        session: {type: string}
                        since: {type: number}
                        summary: {type: string}
                        tool: *text
                        folder: *text
                        command: *text
                        change: {type: [array, "null"], description: Before and after}
                        fields: {description: The rest of the input}
                        withheld: {type: [string, "null"], description: Why it cannot be allowed here}
        <<: *error
  /api/approvals/{id}:
    post:
      summary: Answer one
      security: [{token: [admin]}]
      parameters: [*id]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [decision], properties: {decision: {enum: [allow, deny]}, reason: *text}}}}
      responses: {"200": {description: Logged and given}, <<: *error}
  /api/jump:
    post:
      summary: Select the tmux pane of the longest wait
      security: [{token: [admin]}]
      responses:
        "200": &jumped
          description: Selected. If no tmux client is attached, `attach` is the command that attaches one
          content:
            application/json:
              schema: {type: object, properties: {ok: {const: true}, session: {type: string}, tmux: {$ref: "#/components/schemas/TmuxPane"}, attach: *text}}
        <<: *error
  /api/sessions/{id}/jump:
    post:
      summary: Select the session's tmux pane. 409 if it has none
      security: [{token: [admin]}]
      parameters: [*id]
      responses: {"200": *jumped, <<: *error}
  /api/sessions/{id}/screen:
    get:
      summary: The masked screen of the session's tmux pane. 403 unless terminal.reply is on
      security: [{token: [admin]}]
      parameters: [*id]
      responses:
        "200":
          description: The screen, and the mark with which to answer it
          content: {application/json: {schema: {type: object, properties: {text: {type: string}, mark: {type: string}}}}}
        <<: *error
  /api/sessions/{id}/keys:
    post:
      summary: Type a text, or press one key, in that pane. 409 if the session, the screen or the program in front has changed
      security: [{token: [admin]}]
      parameters: [*id]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [mark]
              properties:
                mark: {type: string}
                text: {type: string, maxLength: 4000}
                enter: {type: boolean}
                key: {enum: [Enter, Escape, Up, Down, Left, Right, Tab, Space, Backspace, "1", "2", "3", "4", "5", "6", "7", "8", "9"]}
      responses:
        "200":
          description: Typed and logged. A `note` says why no Enter followed
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, note: {type: string}}}}}
        <<: *error
  /api/doctor:
    get:
      summary: What the daemon knows of its own health
      responses:
        "200":
          description: Findings, whose wording may change
          content:
            application/json:
              schema:
                type: object
                properties:
                  findings:
                    type: array
                    items: {type: object, properties: {level: {enum: [ok, note, problem]}, text: {type: string}, mend: *text}}
        <<: *error
  /api/members/{name}:
    delete:
      summary: On a team's board, delete all of a member's sessions and revoke the member's tokens
      security: &teamAdmin [{token: [admin]}]
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: How many sessions were deleted
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, removed: {type: integer}}}}}
        <<: *error
  /api/retention:
    get:
      summary: On a team's board, for how long a session is kept after its last activity
      security: *teamAdmin
      responses: &retentionReplies
        "200":
          description: The retention. Null keeps everything
          content: &retention
            application/json: {schema: {type: object, required: [maxAgeDays], properties: {maxAgeDays: *number}}}
        <<: *error
    put:
      summary: Set that retention
      security: *teamAdmin
      requestBody: {required: true, content: *retention}
      responses: *retentionReplies
  /healthz:
    get:
      summary: Whether it runs, and has read everything
      responses:
        "200":
          description: It runs
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, version: {type: string}, caughtUp: {type: boolean}}}}}
        "503": {description: "On a team's board, the database does not answer"}
  /openapi.json:
    get: {summary: This description, responses: {"200": {description: OpenAPI 3.1}}}
  /sessions:
    post:
      summary: Open a driven session
      security: &run [{token: [run]}]
      requestBody: {content: {application/json: {schema: {type: object, properties: {agent: *text, model: *text, meta: {}}}}}}
      responses:
        "200":
          description: It is open
          content:
            application/json:
              schema: {type: object, properties: {ok: {const: true}, session_id: {type: string}, agent: {type: string}, created_at: {type: integer}}}
        <<: *error
    get:
      summary: This token's driven sessions
      security: *run
      parameters: [{name: include_closed, in: query, schema: {type: boolean, default: true}}]
      responses:
        "200":
          description: The sessions
          content:
            application/json:
              schema:
                type: object
                properties: {ok: {const: true}, sessions: {type: array, items: {$ref: "#/components/schemas/Driven"}}, count: {type: integer}}
        <<: *error
  /sessions/{id}:
    parameters: [*id]
    get:
      summary: One driven session
      security: *run
      responses: {"200": {description: The session, content: {application/json: {schema: {$ref: "#/components/schemas/Driven"}}}}, <<: *error}
    delete:
      summary: Close it, and end its agent
      security: *run
      responses:
        "200":
          description: It is closed
          content: {application/json: {schema: {type: object, properties: {ok: {const: true}, already_closed: {const: true}}}}}
        <<: *error
  /sessions/{id}/turn:
    post:
      summary: Run one turn
      security: *run
      parameters: [*id]
      requestBody: {required: true, content: {application/json: {schema: *turn}}}
      responses:
        "200":
          description: What the agent did
          content:
            application/json:
              schema:
                type: object
                properties:
                  ok: {const: true}
                  session_id: {type: string}
                  turn_index: {type: integer}
                  stop_reason: {type: string}
                  duration_ms: {type: integer}
                  events:
                    type: array
                    items:
                      type: object
                      properties: {type: {enum: [text, thinking, tool_call]}, content: {type: string}, name: {type: string}, args: {}, result: {}}
        <<: *error
  /run:
    post:
      summary: Run one turn in a throw-away session
      security: *run
      requestBody: {required: true, content: {application/json: {schema: {<<: *turn, properties: {<<: *turnFields, model: *text, system: *text, agent: *text, meta: {}}}}}}
      responses:
        "200":
          description: The reply, parsed if it is JSON
          content:
            application/json:
              schema: {type: object, properties: {ok: {const: true}, result: {}, duration_ms: {type: integer}, stop_reason: {type: string}}}
        <<: *error
  /files:
    post:
      summary: Upload a file for a turn
      security: *run
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema: {type: object, required: [file], properties: {file: {type: string, format: binary}, ttl_secs: {type: integer, minimum: 60, maximum: 86400}}}
      responses:
        "200":
          description: Its token
          content: {application/json: {schema: {type: object, properties: {file_token: {type: string}, ttl_secs: {type: integer}, size: {type: integer}}}}}
        <<: *error
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    Error: {type: object, required: [ok, detail], properties: {ok: {const: false}, detail: {type: string}}}
    Receipt:
      type: object
      properties:
        ok: {const: true}
        accepted: {type: integer}
        duplicates: {type: integer}
        warnings: {type: array, items: {type: string}, description: What was accepted but not understood. Absent if nothing was}
        forgotten: {type: object, additionalProperties: {type: integer}, description: How many imported events were left out for each forgotten session. Absent if none was}
    Status: {enum: [waiting, working, idle, quiet, ended]}
    Tokens:
      type: object
      properties: &tokens {input: {type: integer}, output: {type: integer}, cacheRead: {type: integer}, cacheWrite: {type: integer}}
    Figures:
      type: object
      properties: {<<: *tokens, key: *text, cost: *number, unpriced: {type: integer}, approximate: {type: integer}, label: {type: string}, title: *text, requests: {type: integer}, waited: {type: number}}
    Report:
      type: object
      properties:
        <<: &cost {cost: *number, unpriced: {type: integer}, approximate: {type: integer}}
        since: {type: number}
        until: {type: number}
        by: &reportGrouping {enum: [ticket, branch, project, tag, owner]}
        sessions: {type: integer}
        more: {type: integer}
        caughtUp: {type: boolean}
        groups:
          type: array
          items:
            type: object
            properties: {<<: *cost, key: *text, kind: *reportGrouping, more: {type: integer}, sessions: {type: array, items: {$ref: "#/components/schemas/ReportSession"}}}
    ReportSession:
      type: object
      properties:
        <<: *cost
        id: {type: string}
        label: {type: string}
        title: *text
        headline: {type: string}
        continued: {type: boolean}
        source: *text
        project: *text
        branch: *text
        ticket: *text
        owner: *text
        tags: *strings
        started: {type: number}
        last: {type: number}
        status: {enum: [waiting, working, idle, quiet, ended]}
        outcome: {enum: [done, failed, interrupted, died, null]}
        tests: {enum: [passed, failed, stale, unknown, null]}
        prompts: {type: integer}
        asked: *strings
        answer: *text
        error: *text
        question: *text
        files: {type: integer}
        paths: *strings
        commits: {type: array, items: {type: object, properties: {sha: *text, subject: *text}}}
        pullRequests: *strings
        worked: {type: number}
        waited: {type: number}
        followUp: {type: array, items: {enum: [failed, died, testsFailed, waiting, question, uncommitted, testsStale]}}
        incomplete: {enum: [numbersOnly, stillCopying, null]}
    Spending:
      type: object
      properties: &spending {usage: {$ref: "#/components/schemas/Tokens"}, cost: *number, unpriced: {type: integer}, approximate: {type: integer}}
    Event:
      type: object
      required: [session]
      properties:
        session: {type: [string, integer]}
        seq: {type: integer, readOnly: true}
        v: {const: 1}
        ts: {type: [number, string]}
        kind: *text
        summary: *text
        detail: *text
        id: {type: [string, number, "null"]}
        removed: {type: boolean}
        running: {type: boolean}
        agent: *text
        name: *text
        model: *text
        task: *text
        origin: {enum: [person, unknown]}
        parent: *text
        title: *text
        cwd: *text
        branch: *text
        source: *text
        tool: *text
        file: *text
        cmd: *text
        diff: *text
        ok: {type: boolean}
        duration: *number
        usage: {type: object, properties: {<<: *tokens, cacheWrite1h: {type: integer}, model: *text, cost: *number, request: *text}}
        facts: {type: object}
        extra: {type: object, description: Every field that is not the board's}
    Row:
      type: object
      properties:
        <<: *spending
        id: {type: string}
        label: {type: string}
        chip: *text
        agentId: *text
        agentName: *text
        agentModel: *text
        task: *text
        status: {$ref: "#/components/schemas/Status"}
        outcome: {enum: [done, failed, interrupted, died, null]}
        running: *text
        waitingFor: *text
        question: *text
        count: {type: integer}
        started: *number
        last: *number
        lastKind: *text
        lastSummary: *text
        title: *text
        parent: *text
        source: *text
        host: *text
        tmux: {oneOf: [{$ref: "#/components/schemas/TmuxPane"}, {type: "null"}]}
        cwd: *text
        project: *text
        branch: *text
        tags: *strings
        ticket: *text
        owner: *text
        tests: {enum: [passed, failed, stale, unknown, null]}
        files: {type: integer}
        context: {type: [object, "null"], properties: {used: {type: integer}, window: {type: [integer, "null"]}}}
        withSubagents: {$ref: "#/components/schemas/Spending"}
        warnings: {type: array, items: {type: object, properties: {kind: {type: string}, text: {type: string}}}}
    TmuxPane:
      type: object
      properties: {socket: {type: string}, session: {type: string}, window: {type: string}, windowIndex: {type: integer}, pane: {type: string}}
    Driven:
      type: object
      properties:
        ok: {const: true}
        session_id: {type: string}
        agent: {type: string}
        app_name: {type: string}
        created_at: {type: integer}
        last_turn_at: {type: [integer, "null"]}
        turn_count: {type: integer}
        closed_at: {type: [integer, "null"]}

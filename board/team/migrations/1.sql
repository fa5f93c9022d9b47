-- Times that members report are seconds since 1970, as in the protocol. Only the database's own are timestamps.

CREATE TYPE period AS RANGE (subtype = float8, multirange_type_name = periods);

-- This table always has one row.
CREATE TABLE settings (
    retention_days float8,
    batches_a_minute integer NOT NULL DEFAULT 1200,
    megabytes_an_hour integer NOT NULL DEFAULT 8192
);
INSERT INTO settings DEFAULT VALUES;

CREATE TABLE tokens (
    hash text PRIMARY KEY,
    name text NOT NULL,
    scopes text[] NOT NULL,
    created timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE sign_ins (
    hash text PRIMARY KEY,
    token text NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires timestamptz NOT NULL
);
CREATE INDEX ON sign_ins (token);

-- The times at which each member's two allowances are whole again. A crash may empty this table.
CREATE UNLOGGED TABLE allowances (
    owner text PRIMARY KEY,
    batches_until timestamptz NOT NULL,
    bytes_until timestamptz NOT NULL
);

CREATE TABLE senders (
    owner text,
    home text,
    host text NOT NULL,
    counter bigint NOT NULL,
    session_count integer NOT NULL,
    heard_at timestamptz NOT NULL,
    -- A server sets this, and announces the sender's live sessions, soon after `heard_at` has grown too old.
    is_silent boolean NOT NULL DEFAULT false,
    PRIMARY KEY (owner, home)
) WITH (fillfactor = 50);

-- What is held of each session. A writer locks this row before it touches the session in any other table.
-- Of a removed member's session only `id`, which is a hash, and `is_unwanted` remain.
CREATE TABLE holdings (
    id text COLLATE "C" PRIMARY KEY,
    key bigint GENERATED ALWAYS AS IDENTITY,
    owner text,
    home text,
    id_at_home text COLLATE "C",
    generation text,
    lines integer NOT NULL DEFAULT 0,
    summary_checksum text NOT NULL DEFAULT '',
    requests_checksum text NOT NULL DEFAULT '',
    is_unwanted boolean NOT NULL DEFAULT false
) WITH (fillfactor = 80);
CREATE INDEX ON holdings (owner, home, id_at_home);

-- `summary` is JSON. session_columns.py derives the other columns from it, and describes them.
CREATE TABLE sessions (
    key bigint PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    owner text NOT NULL,
    home text NOT NULL,
    parent text COLLATE "C",
    root text COLLATE "C",
    status text NOT NULL,
    family_group text,
    is_dismissed boolean NOT NULL,
    last_active float8 NOT NULL,
    finished_at float8,
    project text,
    agent text NOT NULL,
    task text,
    source text,
    branch text,
    host text,
    ticket text,
    tags text[] NOT NULL,
    facets text[] COLLATE "C" NOT NULL,
    active periods NOT NULL,
    filter_text text NOT NULL,
    title_words text COLLATE "C",
    summary text NOT NULL
);
CREATE INDEX ON sessions (last_active, id);
CREATE INDEX ON sessions (owner, last_active, id);
CREATE INDEX ON sessions USING gist (active);
CREATE INDEX ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX ON sessions (root) WHERE root IS NOT NULL;
CREATE INDEX ON sessions (owner, home) WHERE status IN ('waiting', 'working', 'idle');
CREATE INDEX ON sessions (family_group, finished_at) WHERE family_group <> 'earlier';
CREATE INDEX ON sessions USING gin (facets) WITH (fastupdate = off);
CREATE INDEX ON sessions USING gin ((title_words::tsvector)) WITH (fastupdate = off) WHERE title_words IS NOT NULL;

-- How many sessions have each facet, apart from commits. `last_active` is that of the latest one when it gained it.
CREATE TABLE facet_counts (
    name text COLLATE "C",
    value text COLLATE "C",
    sessions integer NOT NULL,
    last_active float8 NOT NULL,
    PRIMARY KEY (name, value)
);
CREATE INDEX ON facet_counts (name, last_active);

-- In the tables below, `session` is a session's `key`.

-- The logs, line for line. `data` is an event as JSON with no line break, or empty for a line that holds no event.
-- `seq` names the event that the line is a version of, and `id_hash` an id by which later lines revise that event.
CREATE TABLE lines (
    session bigint,
    id_hash bigint,
    line integer,
    seq integer,
    data text NOT NULL,
    PRIMARY KEY (session, line)
) PARTITION BY HASH (session);
CREATE INDEX ON lines (session, id_hash) WHERE id_hash IS NOT NULL;

-- Each event as its revisions left it. `revised` is its JSON, or null while it equals the line `seq`.
-- `words` is null for a removed event. words.py describes it. `ts` is never far ahead of the event's arrival.
CREATE TABLE events (
    session bigint,
    ts float8 NOT NULL,
    seq integer,
    words text COLLATE "C",
    revised text,
    PRIMARY KEY (session, seq)
) PARTITION BY HASH (session);
CREATE INDEX ON events (ts);
-- With three words that no text can spell, the index also narrows by session, by day, and by stretch of eight days.
CREATE FUNCTION search_vector(words text, session bigint, ts float8) RETURNS tsvector IMMUTABLE PARALLEL SAFE RETURN (
    words || ' #s' || session::text || ' #d' || floor(ts / 86400)::bigint::text
        || ' #w' || floor(ts / 691200)::bigint::text
)::tsvector;
-- Every search reads each partition's pending list whole, so the lists are kept short.
CREATE INDEX ON events USING gin (search_vector(words, session, ts)) WITH (gin_pending_list_limit = 1024);

-- The requests that their homes count, at their homes' prices. `nano_cost` is null where the model has no price.
CREATE TABLE requests (
    session bigint,
    seq integer,
    model text NOT NULL,
    ts float8 NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    cache_write bigint NOT NULL,
    nano_cost bigint,
    is_approximate boolean NOT NULL,
    PRIMARY KEY (session, seq)
) PARTITION BY HASH (session);
CREATE INDEX ON requests (ts);

-- Partitions by session are all made here, so no member's clock can add one, and a session's rows lie in one.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['lines', 'events', 'requests'] LOOP
        FOR part IN 0..7 LOOP
            EXECUTE format(
                'CREATE TABLE %I PARTITION OF %I FOR VALUES WITH (MODULUS 8, REMAINDER %s)',
                name || '_' || part, name, part
            );
        END LOOP;
    END LOOP;
END $$;

-- The sums of one session and model in one quarter of an hour, which starts at `slot`. From `requests` to `approximate`
-- they are a `Tally`. They are numeric, so that no member's figures can overflow, and so that a subtraction is exact.
CREATE TABLE session_usage (
    session bigint,
    slot bigint,
    model text,
    requests numeric NOT NULL,
    input numeric NOT NULL,
    output numeric NOT NULL,
    cache_read numeric NOT NULL,
    cache_write numeric NOT NULL,
    nano_cost numeric NOT NULL,
    priced_requests numeric NOT NULL,
    unpriced numeric NOT NULL,
    approximate numeric NOT NULL,
    waited_micros numeric NOT NULL,
    PRIMARY KEY (session, slot, model)
);
CREATE INDEX ON session_usage (slot);

-- The roll-up of `session_usage` for each group of each grouping, over the `span` seconds from `start`.
-- `entries` counts the rows that were summed. roll_up.py describes the groupings and spans.
CREATE TABLE usage_totals (
    dimension text COLLATE "C",
    span integer,
    start bigint,
    key text COLLATE "C",
    entries bigint NOT NULL,
    requests numeric NOT NULL,
    input numeric NOT NULL,
    output numeric NOT NULL,
    cache_read numeric NOT NULL,
    cache_write numeric NOT NULL,
    nano_cost numeric NOT NULL,
    priced_requests numeric NOT NULL,
    unpriced numeric NOT NULL,
    approximate numeric NOT NULL,
    waited_micros numeric NOT NULL,
    PRIMARY KEY (dimension, span, start, key)
) WITH (fillfactor = 80);

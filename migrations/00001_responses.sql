-- +goose Up

-- Text from users and models is bytea throughout: text and jsonb refuse NUL,
-- and jsonb reorders keys. A column marked "packed" starts with a byte that
-- says how the rest is compressed.

CREATE TABLE responses (
    id            text COLLATE "C" PRIMARY KEY,
    tenant        text NOT NULL,
    partition     smallint NOT NULL,
    model         text NOT NULL,
    status        text NOT NULL,
    -- The line of the status rule that ended the response.
    rule          text,
    fold_version  smallint NOT NULL,
    background    boolean NOT NULL,
    store         boolean NOT NULL,
    previous_id   text COLLATE "C",
    created_at    timestamptz NOT NULL,
    ended_at      timestamptz,
    -- Set at the end, like response.
    event_count   integer,
    sealed        boolean NOT NULL DEFAULT false,
    hidden_at     timestamptz,
    erase_at      timestamptz,
    request       bytea NOT NULL, -- packed
    -- This turn's items only, so that a chain costs linear storage.
    input         bytea NOT NULL, -- packed
    response      bytea           -- packed
);
-- Postgres need not try to compress what is packed.
ALTER TABLE responses ALTER request SET STORAGE EXTERNAL, ALTER input SET STORAGE EXTERNAL, ALTER response SET STORAGE EXTERNAL;
CREATE INDEX responses_to_seal ON responses (ended_at) WHERE ended_at IS NOT NULL AND NOT sealed AND erase_at IS NULL;
CREATE INDEX responses_to_erase ON responses (erase_at) WHERE erase_at IS NOT NULL;

-- One row for each response that has not ended.
CREATE TABLE live (
    response_id   text COLLATE "C" PRIMARY KEY,
    partition     smallint NOT NULL,
    model         text NOT NULL,
    background    boolean NOT NULL,
    attempt       integer NOT NULL DEFAULT 1,
    running       boolean NOT NULL DEFAULT false,
    -- Why a cancel was ordered.
    cancel        text,
    -- How long it may go without a reader; zero is for ever.
    grace_ms      integer NOT NULL,
    waiting_since timestamptz NOT NULL DEFAULT now(),
    -- When to publish its job again, if no run has started by then.
    due_at        timestamptz NOT NULL DEFAULT now() + interval '2 seconds',
    -- The request with its whole history, and the text that a retry goes on from.
    prompt        bytea NOT NULL,
    resume        bytea
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
-- Uncompressed, so that a piece of a prompt is read without the rest.
ALTER TABLE live ALTER prompt SET STORAGE EXTERNAL;

-- One row per response and commit. The key stops a second writer, which would
-- start from the same place. It has no foreign key, which would cost a lookup
-- for every row.
CREATE TABLE log_hot (
    response_id    text COLLATE "C" NOT NULL,
    first_sequence integer NOT NULL,
    first_delta    integer NOT NULL,
    event_count    integer NOT NULL,
    deltas         bytea NOT NULL, -- packed
    events         bytea NOT NULL, -- packed
    PRIMARY KEY (response_id, first_sequence, first_delta)
) WITH (toast_tuple_target = 8160);
ALTER TABLE log_hot ALTER deltas SET STORAGE EXTERNAL, ALTER events SET STORAGE EXTERNAL;

-- The rows of finished logs, merged into compressed segments.
CREATE TABLE log_sealed (
    LIKE log_hot INCLUDING INDEXES INCLUDING STORAGE,
    FOREIGN KEY (response_id) REFERENCES responses ON DELETE CASCADE
);

CREATE VIEW log AS SELECT * FROM log_sealed UNION ALL SELECT * FROM log_hot;

CREATE TABLE response_items (
    response_id  text COLLATE "C" NOT NULL REFERENCES responses ON DELETE CASCADE,
    output_index integer NOT NULL,
    type         text NOT NULL,
    status       text NOT NULL,
    -- Plain JSON, as in the item's latest added or done event.
    item         bytea NOT NULL,
    PRIMARY KEY (response_id, output_index)
);
-- Compressing a long answer would hold up the commit that ends it.
ALTER TABLE response_items ALTER item SET STORAGE EXTERNAL;

-- Input items whose ids the client chose. Other ids name their response.
CREATE TABLE item_aliases (
    response_id text COLLATE "C" NOT NULL REFERENCES responses ON DELETE CASCADE,
    item_id     bytea NOT NULL,
    PRIMARY KEY (response_id, item_id)
);
CREATE INDEX item_aliases_by_item ON item_aliases (item_id);

CREATE TABLE partitions (
    id         smallint PRIMARY KEY,
    owner      text,
    epoch      bigint NOT NULL DEFAULT 0,
    expires_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO partitions (id) SELECT generate_series(0, 15);

CREATE TABLE projectors (
    name       text PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

CREATE TABLE models (
    name       text PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    seen_at    timestamptz NOT NULL DEFAULT now(),
    model      bytea NOT NULL
);

CREATE TABLE workers (
    name         text PRIMARY KEY,
    seen_at      timestamptz NOT NULL DEFAULT now(),
    announcement bytea NOT NULL
);

-- A revoked key stays, so that revoking the last one does not open the API.
CREATE TABLE api_keys (
    id         text PRIMARY KEY,
    tenant     text NOT NULL,
    -- SHA-256 is enough: a key is random, so there is nothing to guess.
    hash       bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

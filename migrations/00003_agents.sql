-- +goose Up

CREATE TABLE conversations (
    id           text COLLATE "C" PRIMARY KEY,
    tenant       text NOT NULL,
    created_at   timestamptz NOT NULL,
    changed_at   timestamptz NOT NULL DEFAULT now(),
    metadata     bytea NOT NULL, -- packed
    -- How many items have ever joined it, which is the next one's position.
    length       integer NOT NULL,
    -- The one response that is running in it, and the input that will join with its output.
    response_id  text COLLATE "C" UNIQUE,
    staged_ids   bytea[],
    staged_items bytea[]
);
CREATE INDEX conversations_to_expire ON conversations (changed_at);

CREATE TABLE conversation_items (
    conversation_id text COLLATE "C" NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position        integer NOT NULL,
    item_id         bytea NOT NULL,
    -- No foreign key: an item outlives a response that expires or was not stored.
    response_id     text COLLATE "C",
    item            bytea NOT NULL, -- packed
    PRIMARY KEY (conversation_id, position),
    UNIQUE (item_id, conversation_id)
);
CREATE INDEX conversation_items_by_response ON conversation_items (response_id) WHERE response_id IS NOT NULL;

-- The conversation that a response began from, and its length at the time.
ALTER TABLE responses ADD conversation_id text COLLATE "C", ADD conversation_length integer;

-- A key outlives its response, so that a late repeat does not bring back one that was deleted.
CREATE TABLE idempotency_keys (
    -- A digest of the tenant and the key.
    key         bytea PRIMARY KEY,
    -- A digest of the body under the key, which tells nothing once the key is forgotten.
    body        bytea NOT NULL,
    response_id text COLLATE "C" NOT NULL
);
CREATE INDEX idempotency_keys_to_expire ON idempotency_keys (response_id);
ALTER TABLE responses ADD keyed boolean NOT NULL DEFAULT false;

CREATE TABLE webhook_outbox (
    response_id text COLLATE "C" PRIMARY KEY,
    -- The tenant whose own URL it goes to, or empty for the one that the others share.
    endpoint    text NOT NULL,
    status      text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    tries       integer NOT NULL DEFAULT 0,
    due_at      timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX webhook_outbox_due ON webhook_outbox (endpoint, due_at);

-- Keys that every replica must share, made on first use.
CREATE TABLE secrets (
    name  text PRIMARY KEY,
    value bytea NOT NULL
);

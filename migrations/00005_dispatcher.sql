-- +goose Up

-- What the dispatcher needs of a response: see Demand and Retry in internal/schedule.
-- The roles of the first release set none of these. Its projector joins this table
-- with responses and names "tenant" unqualified, so no column here may have that name.
ALTER TABLE live ADD queue_tenant text, ADD demand bytea, ADD retry bytea;
UPDATE live SET queue_tenant = responses.tenant FROM responses WHERE id = response_id;

-- These keep every regular query from reading all the responses that only wait.
CREATE INDEX live_waiting ON live (waiting_since, response_id) WHERE NOT running;
CREATE INDEX live_queues ON live (queue_tenant, model, background) WHERE NOT running;
CREATE INDEX live_watched ON live (partition) WHERE running OR cancel IS NOT NULL OR grace_ms > 0;

-- The projector that has been up for longest is the dispatcher.
ALTER TABLE projectors ADD started_at timestamptz NOT NULL DEFAULT now();

-- A tenant with no row has the defaults.
CREATE TABLE tenants (
    name           text PRIMARY KEY,
    weight         integer NOT NULL DEFAULT 1 CHECK (weight BETWEEN 1 AND 1000),
    -- NULL leaves the limit to --max-queue.
    max_queue      integer CHECK (max_queue > 0),
    allow_priority boolean NOT NULL DEFAULT true
);

-- Engines of different kinds may serve one name, and the table models has only the one that was announced last.
CREATE TABLE model_variants (
    worker  text NOT NULL REFERENCES workers ON DELETE CASCADE,
    -- The SHA-256 of model, which may be too long for an index.
    digest  bytea NOT NULL,
    model   bytea NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (worker, digest)
);

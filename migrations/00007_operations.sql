-- +goose Up

-- An API that has lost NATS says here that a response has a reader.
ALTER TABLE live ADD read_until timestamptz;

-- /readyz writes this table's one row, to learn whether a commit works.
CREATE TABLE write_probe (
    id         boolean PRIMARY KEY DEFAULT true CHECK (id),
    written_at timestamptz NOT NULL
);

-- +goose Up

-- A history is the earlier turns of one thread, as workers are sent them. A thread is a conversation, or
-- the chains that begin with one response. A history is only a copy, which the next turn can write again.
CREATE TABLE prompt_histories (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant     text NOT NULL,
    thread     text COLLATE "C" NOT NULL,
    -- A history that has lost a source is not used again, and its thread begins the next generation.
    generation integer NOT NULL,
    used_at    timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, thread, generation)
);
CREATE INDEX prompt_histories_to_erase ON prompt_histories (used_at);

-- See store/internal/layout. A chunk never changes, and is erased only with its history.
CREATE TABLE prompt_chunks (
    history_id bigint NOT NULL REFERENCES prompt_histories ON DELETE CASCADE,
    digest     bytea NOT NULL,
    data       bytea NOT NULL, -- packed
    PRIMARY KEY (history_id, digest)
);
ALTER TABLE prompt_chunks ALTER data SET STORAGE EXTERNAL;

-- One row for each response or conversation item whose text a history contains. Erasing that source
-- empties the row, whichever release does it, and an empty row has the history erased.
CREATE TABLE prompt_sources (
    history_id      bigint NOT NULL REFERENCES prompt_histories ON DELETE CASCADE,
    -- A digest of the source's ids.
    digest          bytea NOT NULL,
    response_id     text COLLATE "C" REFERENCES responses ON DELETE SET NULL,
    item_id         bytea,
    conversation_id text COLLATE "C",
    PRIMARY KEY (history_id, digest),
    FOREIGN KEY (item_id, conversation_id) REFERENCES conversation_items (item_id, conversation_id) ON DELETE SET NULL
);
CREATE INDEX prompt_sources_by_response ON prompt_sources (response_id) WHERE response_id IS NOT NULL;
CREATE INDEX prompt_sources_by_item ON prompt_sources (item_id, conversation_id) WHERE item_id IS NOT NULL;
CREATE INDEX prompt_sources_lost ON prompt_sources (history_id) WHERE response_id IS NULL AND item_id IS NULL;

-- A response has either its whole prompt, or a layout that says where the prompt's parts are.
ALTER TABLE live
    ALTER prompt DROP NOT NULL,
    ADD prompt_layout bytea, -- packed
    -- The parts that are stored nowhere else.
    ADD prompt_rest bytea, -- packed
    -- The foreign key keeps a history for as long as an unfinished response needs it.
    ADD prompt_history_id bigint REFERENCES prompt_histories;
CREATE INDEX live_by_history ON live (prompt_history_id) WHERE prompt_history_id IS NOT NULL;
-- Postgres reads a piece of an uncompressed value without the rest.
ALTER TABLE live ALTER prompt_layout SET STORAGE EXTERNAL, ALTER prompt_rest SET STORAGE EXTERNAL, ALTER resume SET STORAGE EXTERNAL;

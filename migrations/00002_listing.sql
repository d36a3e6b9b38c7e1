-- +goose Up

-- Ids sort by creation time, so each index ends in the id: that is the order of
-- a list, its cursor and its time filter.
CREATE INDEX responses_by_tenant ON responses (tenant, id);
CREATE INDEX responses_by_model ON responses (tenant, model, id);
-- Most responses complete, and responses_by_tenant finds those soon enough.
-- response_items has no index on status, which would slow every commit that
-- closes an item: an item that is not completed is in a response that is not.
CREATE INDEX responses_not_completed ON responses (tenant, status, id) WHERE status <> 'completed';

-- One sha256(sha256(key) || value) for each pair of metadata, sorted. A digest
-- fits an index entry, whatever the pair's length, and may stand for a NUL.
ALTER TABLE responses ADD metadata_digests bytea[];
CREATE INDEX responses_by_metadata ON responses USING gin (metadata_digests) WHERE metadata_digests IS NOT NULL;

-- +goose Up

-- The URLs and headers of a response's MCP servers, encrypted. The commit that ends the response deletes the row.
ALTER TABLE live ADD tool_access bytea;

-- Each time that a response has taken an approved call upon itself. The key lets only one response make the call.
-- A later claim is made only once the response of the one before has ended without making it.
-- A row has no foreign key, because the approval stays used when its response is erased.
CREATE TABLE approval_claims (
    -- SHA-256 of the tenant and the approval request's id.
    approval    bytea NOT NULL,
    number      integer NOT NULL,
    response_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (approval, number)
);

-- +goose Up

-- The newest version of the fold that a projector has. A projector of the first
-- release does not set it, and has version 1.
ALTER TABLE projectors ADD max_fold smallint NOT NULL DEFAULT 1;

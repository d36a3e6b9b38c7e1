-- Written by `go test ./store -run Golden -update`.
-- $1 lease_partition []int32
-- $2 lease_epoch []int64
-- $3 hot_id []string
-- $4 hot_first_sequence []int32
-- $5 hot_first_delta []int32
-- $6 hot_event_count []int32
-- $7 hot_deltas [][]uint8
-- $8 hot_events [][]uint8
WITH

cancelled_first AS (
    SELECT NULL::text[] AS ids
),

-- ok says that every lease still has its epoch, and that no ending has lost to a cancel.
-- The lock makes a takeover wait until this commit is over.
fence AS (
    SELECT
        (
            SELECT count(*) = cardinality($1::int[])
            FROM (
                SELECT FROM partitions
                JOIN unnest($1::int[], $2::bigint[]) AS lease (id, epoch) USING (id, epoch)
                FOR SHARE OF partitions
            ) AS held
        ) AND cancelled_first.ids IS NULL AS ok,
        cancelled_first.ids AS cancelled_ids
    FROM cancelled_first
),

-- The primary key refuses a second write from the same place in a log.
new_hot_rows AS (
    INSERT INTO log_hot (response_id, first_sequence, first_delta, event_count, deltas, events)
    SELECT * FROM unnest(
        $3::text[], $4::int[], $5::int[], $6::int[],
        $7::bytea[], $8::bytea[]
    )
    WHERE (SELECT ok FROM fence)
)

SELECT ok, cancelled_ids FROM fence

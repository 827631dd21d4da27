-- Adds today's rows to the shards, from yesterday's counts. Stored rows never move. Run it once a day: a second run adds them again.
-- Reads today.parquet and counts.parquet; adds to shards/, and writes next_counts.parquet for tomorrow.
-- The first day's counts are those of no rows:
--   balance_fit((SELECT * FROM 'today.parquet' WHERE false), 4, features => 'amount', bins => [10, 50, 250])
COPY (SELECT * FROM balance('today.parquet', model => 'counts.parquet'))
TO 'shards/' STORED AS PARQUET PARTITIONED BY (part) OPTIONS (mode 'append');

COPY (SELECT * FROM balance_fit('today.parquet', model => 'counts.parquet')) TO 'next_counts.parquet';

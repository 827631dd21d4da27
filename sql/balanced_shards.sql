-- Writes eight shards that each look like the whole, and keep a visit's rows together.
-- Reads sales(visit, amount, region); writes shards/part=0/ to shards/part=7/.
COPY (SELECT * FROM balance(sales, 8, features => ['amount', 'region'], block_by => 'visit'))
TO 'shards/' STORED AS PARQUET PARTITIONED BY (part) OPTIONS (mode 'overwrite');

SELECT * FROM balance_report('shards/', features => ['amount', 'region']) ORDER BY part;

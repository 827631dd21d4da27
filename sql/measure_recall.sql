-- The share of the true ten nearest that lsh_knn finds, judged on up to 1,000 rows chosen by hash.
-- Reads items(id, embedding).
WITH probes AS (
    SELECT * FROM items ORDER BY md5(CAST(id AS TEXT)) LIMIT 1000
), truth AS (
    -- The probes are in the base too, so each has one neighbour more.
    SELECT id, neighbor_id, row_number() OVER (PARTITION BY id ORDER BY rank) AS rank
    FROM pknn_join(probes, items, 11, features => 'embedding')
    WHERE neighbor_id <> id
)
SELECT round(count(found.id) / CAST(count(*) AS DOUBLE), 3) AS recall
FROM truth
LEFT JOIN lsh_knn(items, 10, features => 'embedding', recall => 0.9, method => 'multiprobe') AS found
    ON found.id = truth.id AND found.neighbor_id = truth.neighbor_id
WHERE truth.rank <= 10;

-- Gives each new row the most common label among its three nearest labelled rows. Of labels with
-- equally many votes, the one with the nearest row wins.
-- Reads new_rows(id, height, weight) and labelled(id, height, weight, label).
WITH tally AS (
    SELECT id, neighbor_label AS label, count(*) AS votes, min(rank) AS nearest
    FROM pknn_join(
        new_rows, labelled, 3,
        features => ['height', 'weight'], standardize => true, keep => ['label']
    )
    GROUP BY id, neighbor_label
)
SELECT id, label, votes
FROM tally
QUALIFY row_number() OVER (PARTITION BY id ORDER BY votes DESC, nearest) = 1;

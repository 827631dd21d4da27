-- Groups articles by subject, and names each group by the three terms that weigh most in its centre.
-- Reads articles(id, body).
WITH vocabulary AS (
    SELECT * FROM vectorize_fit(articles, text => 'body', stop_words => 'english', min_df => 2)
), weights AS (
    SELECT cluster_id, size, unnest(range(cardinality(center)::BIGINT)) AS term_id, unnest(center) AS weight
    FROM kmeans_fit(vectorize(articles, model => vocabulary), 4, restarts => 3)
)
SELECT size, array_to_string(array_agg(term ORDER BY weight DESC, term)[1:3], ' ') AS terms
FROM weights JOIN vocabulary USING (term_id)
WHERE weight > 0
GROUP BY cluster_id, size
ORDER BY size DESC;

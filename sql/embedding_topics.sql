-- Topics in a corpus, each with its size and its most typical text.
-- Reads documents(id, text, embedding). On millions of rows, raise the size and add recall => 0.95.
SELECT cluster_id AS topic, count(*) AS documents, first_value(text ORDER BY core_distance, id) AS typical
FROM hdbscan(documents, 3, features => 'embedding', metric => 'cosine')
WHERE cluster_id IS NOT NULL
GROUP BY cluster_id;

-- Every pair of documents whose embeddings have a cosine similarity of 0.98 or more, once.
-- Reads documents(id, embedding).
SELECT id, neighbor_id AS duplicate_id, round(1 - distance, 4) AS similarity
FROM pknn(documents, features => 'embedding', metric => 'cosine', max_distance => 0.02)
WHERE id < neighbor_id;

-- A corpus without near-duplicates: of texts with a cosine similarity of 0.95 or more, the longest stays.
-- Reads documents(id, text, embedding). On millions of rows, add recall => 0.99.
SELECT id, text, embedding
FROM dedup((SELECT *, length(text) AS letters FROM documents), 0.05, features => 'embedding', metric => 'cosine', prefer => 'letters')
WHERE duplicate_of IS NULL;

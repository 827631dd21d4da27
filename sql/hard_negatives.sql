-- For each example, the three most similar ones of another label that are not near copies of it.
-- Reads examples(id, label, embedding).
SELECT id, neighbor_id AS negative_id, round(1 - distance, 4) AS similarity
FROM pknn(examples, 3, features => 'embedding', metric => 'cosine', condition => neighbor_label <> label AND distance > 0.05);

-- The test rows that have a near copy among the training rows, with the nearest one.
-- Reads test(id, embedding) and train(id, embedding).
SELECT id AS test_id, neighbor_id AS train_id, round(1 - distance, 4) AS similarity
FROM pknn_join(test, train, 1, features => 'embedding', metric => 'cosine', max_distance => 0.05);

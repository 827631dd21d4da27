-- How often a row's three nearest others vote for its own label.
-- Reads labelled(id, height, weight, label).
SELECT avg((prediction = label)::INT) AS accuracy
FROM knn_classify(labelled, 3, target => 'label', standardize => true);

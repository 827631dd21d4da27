-- Gives each new row the most common label among its three nearest labelled rows.
-- Reads new_rows(id, height, weight) and labelled(id, height, weight, label).
SELECT id, prediction, round(probability, 2) AS share
FROM knn_classify(new_rows, labelled, 3, target => 'label', standardize => true);

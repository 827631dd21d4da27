-- Fits customer segments once, stores the model, and labels new files with it.
-- Reads customers.parquet(id, spend, visits) and the folder new/; writes segments.parquet and labelled.parquet.
COPY (
    SELECT * FROM kmeans_fit('customers.parquet', 4, features => ['spend', 'visits'], standardize => true, restarts => 5)
) TO 'segments.parquet';

COPY (SELECT * FROM kmeans('new/', model => 'segments.parquet')) TO 'labelled.parquet';

-- Five folds with the same ages and outcomes, in which no patient is on both sides of a split.
-- Reads visits(patient, age, outcome).
CREATE TABLE folds AS
SELECT * FROM balance(visits, 5, features => ['age', 'outcome'], bins => 4, block_by => 'patient');

SELECT part AS fold, count(*) AS visits, count(DISTINCT patient) AS patients, avg(outcome::INT) AS rate
FROM folds GROUP BY part;

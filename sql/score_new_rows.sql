-- Today's payments that are unlike last month's. Today's rows do not affect each other's scores.
-- Reads today(id, amount, hour) and last_month(id, amount, hour).
SELECT id, round(lof, 1) AS lof
FROM lof(today, 20, reference => last_month, features => ['amount', 'hour'], standardize => true)
WHERE lof > 2;

-- The k-distance curve: the eps at which each further 5% of the rows are core, with min_samples => 5.
-- A good eps lies just before the curve turns steeply up. Reads points(id, x, y).
SELECT 5 * ((20 * place - 1) / (SELECT count(x + y) FROM points) + 1) AS percent_core, max(distance) AS eps
FROM (
    -- Unlike ntile, this window need not hold all the rows.
    SELECT distance, row_number() OVER (ORDER BY distance)::BIGINT AS place
    -- min_samples counts the row itself, and k does not.
    FROM pknn(points, 4, features => ['x', 'y'])
    WHERE rank = 4
)
GROUP BY percent_core
ORDER BY percent_core;

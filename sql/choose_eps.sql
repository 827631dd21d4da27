-- The k-distance curve: the eps at which each further 5% of the rows are core, with min_samples => 5.
-- A good eps lies just before the curve turns steeply up. Reads points(id, x, y).
SELECT 5 * step AS percent_core, max(distance) AS eps
FROM (
    SELECT distance, ntile(20) OVER (ORDER BY distance) AS step
    -- min_samples counts the row itself, and k does not.
    FROM pknn(points, 4, features => ['x', 'y'])
    WHERE rank = 4
)
GROUP BY step
ORDER BY step;

-- The elbow table for choosing k: take the last k that still removes a large share of the inertia.
-- Reads points(id, x, y).
WITH fits AS (
    SELECT 1 AS k, inertia FROM kmeans_fit(points, 1)
    UNION ALL SELECT 2, inertia FROM kmeans_fit(points, 2)
    UNION ALL SELECT 3, inertia FROM kmeans_fit(points, 3)
    UNION ALL SELECT 4, inertia FROM kmeans_fit(points, 4)
    UNION ALL SELECT 5, inertia FROM kmeans_fit(points, 5)
    UNION ALL SELECT 6, inertia FROM kmeans_fit(points, 6)
)
SELECT k, sum(inertia) AS inertia, round(1 - sum(inertia) / lag(sum(inertia)) OVER (ORDER BY k), 2) AS share_removed
FROM fits
GROUP BY k
ORDER BY k;

-- Each stay of each phone: at least five fixes, each within 50 m and ten minutes of others.
-- Reads fixes(id, phone, ts, lon, lat).
SELECT phone, min(ts) AS arrived, max(ts) AS departed, count(*) AS fixes
FROM dbscan(fixes, 50, features => ['lon', 'lat'], metric => 'haversine', partition_by => 'phone',
    condition => neighbor_ts <= ts + INTERVAL '10 minutes')
WHERE cluster_id IS NOT NULL
GROUP BY phone, cluster_id;

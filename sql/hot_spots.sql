-- Places where ten or more incidents lie within 500 m, largest first.
-- Reads incidents(id, lon, lat). The centre is a plain mean, which is wrong across the antimeridian.
SELECT cluster_id, count(*) AS incidents, round(avg(lon), 4) AS lon, round(avg(lat), 4) AS lat
FROM dbscan(incidents, 500, min_samples => 10, features => ['lon', 'lat'], metric => 'haversine')
WHERE cluster_id IS NOT NULL
GROUP BY cluster_id
ORDER BY incidents DESC, cluster_id;

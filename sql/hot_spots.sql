-- Places where ten or more incidents lie within 500 m, largest first.
-- Reads incidents(id, lon, lat). Longitudes are averaged as directions, which holds across the antimeridian.
SELECT
    cluster_id, count(*) AS incidents,
    round(degrees(atan2(avg(sin(radians(lon))), avg(cos(radians(lon))))), 4) AS lon, round(avg(lat), 4) AS lat
FROM dbscan(incidents, 500, min_samples => 10, features => ['lon', 'lat'], metric => 'haversine')
WHERE cluster_id IS NOT NULL
GROUP BY cluster_id
ORDER BY incidents DESC, cluster_id;

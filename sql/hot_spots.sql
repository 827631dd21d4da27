-- Places where ten or more incidents lie within 500 m, largest first, each with its centre and outline.
-- Reads incidents(id, lon, lat).
SELECT cluster_id, count(*) AS incidents, st_centroid_agg(place) AS centre, st_convexhull_agg(place) AS outline
FROM dbscan((SELECT id, st_point(lon, lat, 4326) AS place FROM incidents), 500, min_samples => 10, metric => 'haversine')
WHERE cluster_id IS NOT NULL
GROUP BY cluster_id
ORDER BY incidents DESC, cluster_id;

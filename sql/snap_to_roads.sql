-- Moves each GPS fix to the nearest point of a road within 50 m.
-- Reads fixes(id, lon, lat) and roads(id, name, geometry).
SELECT id, neighbor_name AS road, round(distance) AS metres, nearest_point
FROM pknn_join(fixes, roads, 1, metric => 'haversine', max_distance => 50, keep => ['name'], nearest_point => true);

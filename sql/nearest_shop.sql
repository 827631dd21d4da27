-- The nearest shop for each customer, in metres. A customer with none within 50 km gets NULLs.
-- Reads customers(id, lon, lat) and shops(shop_id, name, longitude, latitude).
SELECT id AS customer_id, neighbor_id AS shop_id, neighbor_name AS shop, round(distance) AS metres
FROM pknn_join(
    customers, shops, 1,
    features => ['lon', 'lat'], base_features => ['longitude', 'latitude'], base_id => 'shop_id',
    metric => 'haversine', max_distance => 50000, keep => ['name'], keep_unmatched => true
);

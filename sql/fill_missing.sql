-- Fills each missing price from the two nearest homes that have one.
-- Reads homes(id, lon, lat, price).
SELECT id, coalesce(price, round(prediction)) AS price
FROM knn_regress(homes, 2, target => 'price', weights => 'distance');

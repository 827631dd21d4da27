-- The edges between rows that are each among the other's two nearest.
-- Reads points(id, x, y), whose ids are unique.
SELECT least(id, neighbor_id) AS a, greatest(id, neighbor_id) AS b, min(distance) AS distance
FROM pknn(points, 2, features => ['x', 'y'])
GROUP BY a, b
HAVING count(*) = 2;

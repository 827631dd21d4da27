-- For each request, the nearest car with enough seats that was seen in the ten minutes before it.
-- Reads requests(id, ts, people, lon, lat) and cars(id, ts, seats, lon, lat).
SELECT id AS request_id, neighbor_id AS car_id, round(distance) AS metres
FROM pknn_join(requests, cars, 1, features => ['lon', 'lat'], keep_unmatched => true,
    condition => neighbor_ts BETWEEN ts - INTERVAL '10 minutes' AND ts AND neighbor_seats >= people);

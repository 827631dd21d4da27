-- Each town's distance to the coast, in kilometres. The coast must be lines: a town inside a polygon is at 0.
-- Reads towns(id, lon, lat) and coasts(id, geometry).
SELECT id, round(distance / 1000, 1) AS kilometres FROM pknn_join(towns, coasts, 1);

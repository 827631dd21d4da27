-- One night's job, from Parquet to Parquet: the three nearest neighbours, in metres, of each of a day's places.
-- Reads places/day=2026-02-01/ and so on, with the columns id, lon and lat; writes the same day of nearest/.
--   pknn --set DAY=2026-02-01 -f sql/nightly_places.sql
-- Running it again replaces that day, all at once, and touches no other. To make places/ from the sample:
--   COPY (SELECT *, '2026-02-0' || (1 + id % 7) AS day FROM 'data/points.parquet') TO 'places/' PARTITIONED BY (day)
COPY (
    SELECT * FROM pknn((SELECT id, lon, lat FROM 'places/' WHERE day = '${DAY}'), 3)
)
-- Naming the day's folder, and not PARTITIONED BY (day), also empties a day that now has no rows.
TO 'nearest/day=${DAY}/' STORED AS PARQUET OPTIONS (mode 'overwrite');

-- The three strongest outliers of each machine, from Parquet to Parquet.
-- Reads readings.parquet(id, machine, temperature, pressure) and writes outliers.parquet.
COPY (
    SELECT machine, id, temperature, pressure, lof
    FROM lof(
        'readings.parquet', 20,
        features => ['temperature', 'pressure'], partition_by => 'machine', standardize => true
    )
    WHERE lof IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY machine ORDER BY lof DESC NULLS LAST, id) <= 3
) TO 'outliers.parquet';

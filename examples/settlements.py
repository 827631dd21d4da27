"""From a DataFrame of real places to a picture of where they crowd. Run it in the checkout."""

import pandas as pd

import pknn

places = pd.read_parquet("data/points.parquet")

# The columns are called lon and lat, so distances are metres.
distances, _ = pknn.knn(places, 1).to_numpy()
places["km_to_nearest"] = distances[:, 0].round() / 1000
print("The loneliest places:", places.nlargest(5, "km_to_nearest"), sep="\n")

clusters = pknn.dbscan(places, 50_000, min_samples=10, features=["lon", "lat"], metric="haversine")
largest = (
    clusters.to_pandas()
    .groupby("cluster_id")
    .agg(places=("id", "size"), lon=("lon", "median"), lat=("lat", "median"))
)
print("The largest clusters:", largest.nlargest(5, "places"), sep="\n")
clusters.plot("settlements.png")

"""scikit-learn's estimators, with its arguments, attributes and units, computed by pknn."""

from ._cluster import DBSCAN, KMeans
from ._neighbors import KNeighborsTransformer, NearestNeighbors
from ._outliers import LocalOutlierFactor

__all__ = ["DBSCAN", "KMeans", "KNeighborsTransformer", "LocalOutlierFactor", "NearestNeighbors"]

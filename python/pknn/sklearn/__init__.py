"""scikit-learn's estimators, with its arguments, attributes and units, computed by pknn."""

from ._cluster import DBSCAN, KMeans
from ._hierarchy import HDBSCAN
from ._neighbors import KNeighborsTransformer, NearestNeighbors
from ._outliers import LocalOutlierFactor
from ._prediction import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
]

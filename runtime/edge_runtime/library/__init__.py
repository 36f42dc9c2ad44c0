"""A photo library's index, and what is made from it: searches, a gallery and XMP sidecars."""

from edge_runtime.library.gallery import GalleryCounts, write_gallery
from edge_runtime.library.index import LibraryError
from edge_runtime.library.query import Photo, Query, search
from edge_runtime.library.scanning import ScanCounts, scan
from edge_runtime.library.sidecars import SidecarChange, write_sidecars

__all__ = [
    "GalleryCounts",
    "LibraryError",
    "Photo",
    "Query",
    "ScanCounts",
    "SidecarChange",
    "scan",
    "search",
    "write_gallery",
    "write_sidecars",
]

"""A photo library's index, and what is made from it: searches, a gallery and XMP sidecars."""

from typing import TYPE_CHECKING

from edge_runtime.lazy import lazy_names

if TYPE_CHECKING:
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
__getattr__ = lazy_names(
    __name__,
    GalleryCounts="gallery:GalleryCounts",
    write_gallery="gallery:write_gallery",
    LibraryError="index:LibraryError",
    Photo="query:Photo",
    Query="query:Query",
    search="query:search",
    ScanCounts="scanning:ScanCounts",
    scan="scanning:scan",
    SidecarChange="sidecars:SidecarChange",
    write_sidecars="sidecars:write_sidecars",
)

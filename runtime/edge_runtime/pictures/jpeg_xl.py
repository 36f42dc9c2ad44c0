"""The JPEG XL plugin's reader. Importing this needs the `formats` extra."""

from PIL.ImageFile import ImageFile, _Tile
from pillow_jxl.JpegXLImagePlugin import JXLImageFile


class JpegXlFile(JXLImageFile, ImageFile):
    def load_prepare(self) -> None:
        """The plugin describes its pixels in a plain tuple, which Pillow 13.1 does not take."""
        self.tile = [_Tile(*tile) for tile in self.tile]
        super().load_prepare()

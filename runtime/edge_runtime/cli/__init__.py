"""edge-run."""

import click

from edge_runtime.cli import camera, device, library, photos


@click.group(
    commands=[photos.tag, photos.age, photos.classify, device.check, device.bench, *library.COMMANDS, camera.watch]
)
@click.version_option(package_name="edge-album")
def main() -> None:
    """Tag photos and estimate ages with a bundle."""

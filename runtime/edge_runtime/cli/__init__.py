"""edge-run."""

import click

from edge_runtime.cli import device, photos


@click.group(commands=[photos.tag, photos.age, device.check, device.bench])
@click.version_option(package_name="edge-album")
def main() -> None:
    """Tag photos and estimate ages with a bundle."""

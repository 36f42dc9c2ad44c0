"""Files from Hugging Face."""

from pathlib import Path

from edge_runtime.errors import EdgeError


class DownloadError(EdgeError):
    """A file is neither cached nor reachable."""


def download(repository: str, name: str, remedy: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # The hub's, its HTTP client's and the system's share no base class.
        raise DownloadError(f"cannot get {name} from huggingface.co/{repository}. {remedy}") from error

"""A package's public names, imported on first use, so that --help needs none of the heavy libraries."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def lazy_names(package: str, **places: str) -> Callable[[str], Any]:
    """The package's `__getattr__`. A place is `module` or `module:name`, inside the package."""

    def attribute(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(f"{package}.{places[name]}{'' if ':' in places[name] else ':'}")

    return attribute

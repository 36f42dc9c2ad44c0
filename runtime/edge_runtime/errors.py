"""Errors that a user can mend. Each message names the cause and, where there is one, the remedy."""


class EdgeError(Exception):
    """Base class. Commands print these without a traceback.

    Each argument is one line. A line break inside one, as a file's name can have, is shown and not obeyed.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class CallError(EdgeError):
    """The options contradict each other, or one would have no effect. Commands exit with status 2."""


class ImageError(EdgeError):
    """One picture cannot be read."""


class PassingFault(ImageError):
    """One picture cannot be read now, through no fault of its own."""


class BundleError(EdgeError):
    """A bundle is damaged, too new, or lacks what was asked of it."""


class DeviceError(EdgeError):
    """The requested device did not start."""

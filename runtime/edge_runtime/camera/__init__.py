"""Steady events from a camera. Watcher takes the caller's own frames; `capture` and `recording` need PyAV."""

from edge_runtime.camera.watcher import Event, Watcher

__all__ = ["Event", "Watcher"]

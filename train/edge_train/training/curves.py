"""Training curves as a picture."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edge_runtime.files import write_atomically


def draw_curves(history: list[dict[str, float]], metric: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    titles = {"loss": "Training loss", "score": f"Validation {metric}"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot(range(1, len(history) + 1), [epoch[key] for epoch in history], marker=".")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    figure.savefig(picture := io.BytesIO(), format="png")
    write_atomically(path, picture.getvalue())

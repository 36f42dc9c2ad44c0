"""Small generated data sets that a network learns in seconds."""

import numpy as np
from PIL import Image

LABELS = ("Red", "<b>Green</b>", "Blue", "Never")
SIZE = 64


def save_texture(path, colour, random):
    """A smooth random texture. On flat colours batch norm would learn to magnify rounding errors."""
    cells = int(random.integers(3, 12))
    texture = random.normal(0, 30, (cells, cells, 1)) + random.normal(colour, 15, (cells, cells, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(texture.clip(0, 255).astype(np.uint8)).resize((SIZE, SIZE)).save(path, quality=95)


def make_lists(folder, task, counts=(128, 64)):
    """Album: a label for each colour channel that is bright. Age: 10, 40 or 70 for red, green or blue."""
    random = np.random.default_rng(0)
    for split, count in zip(("train", "valid"), counts, strict=True):
        lines = []
        for number in range(count):
            name = f"img/{split} {number}.jpg"
            if task == "album":
                flags = random.integers(0, 2, 3)
                save_texture(folder / name, 50 + 150 * flags, random)
                flags[0] = -1 if number % 9 == 0 else flags[0]
                lines.append(f"{name}\t{','.join(map(str, flags))},0\n")
            else:
                save_texture(folder / name, 50 + 150 * np.eye(3)[number % 3], random)
                lines.append(f"{name} {10 + 30 * (number % 3)}\n")
        (folder / f"{split}.txt").write_text("".join(lines))
    (folder / "labels.txt").write_text("\n".join(LABELS))
    return folder


def training_arguments(folder, task, epochs):
    """From ImageNet weights, which come from Hugging Face."""
    lists = ["--train", folder / "train.txt", "--valid", folder / "valid.txt"]
    labels = ["--labels", folder / "labels.txt"] if task == "album" else []
    sizes = ["--size", str(SIZE), "--train-size", str(SIZE), "--batch-size", "16", "--epochs", str(epochs)]
    recipe = ["--crops", "--frozen-blocks", "7", "--learning-rate", "1e-3"] if task == "age" else []
    return [task, *lists, *labels, *sizes, *recipe]


def sources(folder):
    """The album's lists, for `edge_train.train`."""
    return {"train": folder / "train.txt", "valid": folder / "valid.txt", "labels": folder / "labels.txt"}

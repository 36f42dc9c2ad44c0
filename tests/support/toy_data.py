"""Small generated data sets that a network learns in seconds."""

import numpy as np
from PIL import Image

LABELS = ("Red", "<b>Green</b>", "Blue", "Never")
SIZE = 32


def _save(path, colour, random):
    texture = Image.fromarray(random.normal(colour, 12, (6, 6, 3)).clip(0, 255).astype(np.uint8))
    path.parent.mkdir(parents=True, exist_ok=True)
    texture.resize((48, 48)).save(path, quality=95)


def make_lists(folder, task, counts=(128, 64)):
    """Album: a label for each colour channel that is bright. Age: the redder, the older."""
    random = np.random.default_rng(0)
    for split, count in zip(("train", "valid"), counts, strict=True):
        lines = []
        for number in range(count):
            name = f"img/{split} {number}.jpg"
            if task == "album":
                flags = random.integers(0, 2, 3)
                _save(folder / name, 50 + 150 * flags, random)
                flags[0] = -1 if number % 9 == 0 else flags[0]
                lines.append(f"{name}\t{','.join(map(str, flags))},0\n")
            else:
                age = random.integers(5, 80)
                _save(folder / name, (3 * age, 110, 240 - 3 * age), random)
                lines.append(f"{name} {age}\n")
        (folder / f"{split}.txt").write_text("".join(lines))
    (folder / "labels.txt").write_text("\n".join(LABELS))
    return folder


def training_arguments(folder, task, epochs):
    """From ImageNet weights, which come from Hugging Face."""
    lists = ["--train", folder / "train.txt", "--valid", folder / "valid.txt"]
    labels = ["--labels", folder / "labels.txt", "--frozen-blocks", "0"] if task == "album" else []
    sizes = ["--size", str(SIZE), "--train-size", str(SIZE), "--batch-size", "16", "--epochs", str(epochs)]
    return [task, *lists, *labels, *sizes]

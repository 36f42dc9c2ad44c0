"""What a user would write, with OpenCV and pillow-heif: python benchmarks/usual.py BUNDLE YUNET tag|both|age FILE…"""

import sys
from pathlib import Path

import cv2
import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.sessions import Session

SEARCH_SIDE = 960


class Script:
    """It searches at our size and our score, and each library has one thread."""

    def __init__(self, folder: Path, yunet: Path) -> None:
        cv2.setNumThreads(1)
        models = Bundle.describe(folder).models
        self._sessions = {task: Session((folder / f"{task}.float.onnx").read_bytes()) for task in models}
        self._sizes = {task: model.preprocessing.shape for task, model in models.items()}
        self._detector = cv2.FaceDetectorYN.create(str(yunet), "", (320, 320), 0.8)

    def __call__(self, path: Path, tags: bool, ages: bool) -> tuple[object, list[float]]:
        picture = self._read(path)
        return self._run("album", picture) if tags else None, self._ages(picture) if ages else []

    def _read(self, path: Path) -> np.ndarray:
        if path.suffix != ".heic":
            return cv2.imread(str(path))
        import pillow_heif

        pillow_heif.options.DECODE_THREADS = 1
        return np.asarray(pillow_heif.open_heif(path, bgr_mode=True))

    def _run(self, task: str, bgr: np.ndarray) -> np.ndarray:
        return self._sessions[task].predict(cv2.cvtColor(cv2.resize(bgr, self._sizes[task]), cv2.COLOR_BGR2RGB))

    def _ages(self, picture: np.ndarray) -> list[float]:
        scale = min(1, SEARCH_SIDE / max(picture.shape))
        small = cv2.resize(picture, None, fx=scale, fy=scale)
        self._detector.setInputSize(small.shape[1::-1])
        faces = self._detector.detect(small)[1]
        boxes = [] if faces is None else (faces[:, :4] / scale).astype(int).clip(0)
        return [self._run("age", picture[y : y + h, x : x + w]) @ np.arange(101) for x, y, w, h in boxes]


if __name__ == "__main__":
    script = Script(Path(sys.argv[1]), Path(sys.argv[2]))
    for name in sys.argv[4:]:
        print(name, script(Path(name), sys.argv[3] != "age", sys.argv[3] != "tag")[1], flush=True)

"""A network's features and logits for samples, as they are and without augmentation."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import paddle

from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.data.cache import cached
from edge_train.data.images import in_parallel, load_pixels, pixel_batches
from edge_train.data.samples import Sample
from edge_train.models.network import CLASSIFIER, Network, normalised


def features_of(network: Network, samples: Sequence[Sample], preprocessing: Preprocessing) -> np.ndarray:
    """One row for each sample, in a temporary file."""
    with tempfile.TemporaryFile() as file:
        features = np.memmap(file, np.float32, "w+", shape=(len(samples), network.trunks.width)).view(np.ndarray)
    rows = defaultdict(list)  # A list can repeat a picture.
    for row, sample in enumerate(samples):
        rows[sample.content].append(row)
    vectors = _vectors(network, [samples[same[0]] for same in rows.values()], preprocessing)
    for vector, same in zip(vectors, rows.values(), strict=True):
        features[same] = vector
    return features


def logits_of(network: Network, samples: Sequence[Sample], preprocessing: Preprocessing) -> np.ndarray:
    weight, bias = network.classifier.weight.numpy(), network.classifier.bias.numpy()
    return np.array([vector @ weight + bias for vector in _vectors(network, samples, preprocessing)])


def _vectors(network: Network, samples: Sequence[Sample], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    network.eval()
    if not network.architecture.record.is_transformer:
        return _through_paddle(network, samples, preprocessing)
    from edge_train.models.cpu.matrices import METHOD, int8_trunk

    on_cpu = network.classifier.weight.place.is_cpu_place()

    def compute(positions: list[int]) -> Iterable[np.ndarray]:
        chosen = [samples[position] for position in positions]
        if not on_cpu:
            return _through_paddle(network, chosen, preprocessing)
        trunk = int8_trunk(network)
        return in_parallel(
            lambda sample: trunk.predict(normalised(load_pixels(sample, preprocessing)).transpose(2, 0, 1).copy()),
            chosen,
            "Computing features",
        )

    weights = hashlib.sha256()
    for name, tensor in network.tensors().items():
        weights.update(b"" if name in CLASSIFIER else tensor.numpy())
    context = f"{weights.hexdigest()} {network.architecture.mirrored} {preprocessing} {METHOD if on_cpu else 'float'}"
    return cached(context, [sample.content for sample in samples], compute)


def _through_paddle(network: Network, samples: Sequence[Sample], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    for batch in pixel_batches(samples, preprocessing, "Computing features"):
        with paddle.no_grad():
            features = network.features(batch).numpy()
        yield from features

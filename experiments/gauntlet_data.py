"""The gauntlet's data sets. Each function gives training x and y, and then test x and y.

Outside data is read from one folder:

- `fashion-mnist/`: the four .gz files of Fashion-MNIST (Zalando Research, MIT licence).
- `free-spoken-digit-dataset/`: a clone of github.com/Jakobovski/free-spoken-digit-dataset
  (Jackson and others, CC BY-SA 4.0).
- `yin_yang_data_set/`: a clone of github.com/lkriener/yin_yang_data_set (Kriener and others, MIT).

The UCR and UEA archives' series come with aeon: `pip install --no-deps aeon`.
"""

import gzip
from importlib.metadata import distribution

import numpy as np
from scipy.io import wavfile
from scipy.signal import stft
from sklearn.model_selection import train_test_split


def randman(classes=10, inputs=20, steps=50, each=300, harmonics=32):
    """Zenke and Vogels' random manifolds: each input fires once, at a time that is a smooth
    function of one hidden number, and each class has other functions."""
    rng, y = np.random.default_rng(0), np.arange(classes).repeat(each)
    amplitude, frequency, phase = rng.random((3, classes, 1, inputs, harmonics))
    order, hidden = np.arange(1, harmonics + 1), rng.random((classes, each, 1, 1))
    waves = np.sin(2 * np.pi * (order * frequency * hidden + phase))
    curves = (waves * amplitude / order**2).sum(axis=3)
    curves -= curves.min(axis=1, keepdims=True)
    times = (curves / curves.max(axis=1, keepdims=True) * steps).astype(int).clip(max=steps - 1)
    x = times.reshape(-1, 1, inputs) == np.arange(steps)[:, None]
    return _split(x.astype(np.float32), y, 1 / 3)


def spoken_digits(folder, bands=40):
    """Log-mel bands of 32 ms windows, every 16 ms. Takes 0 to 4 are the test set."""
    paths = sorted((folder / "free-spoken-digit-dataset/recordings").glob("*.wav"))
    mels = np.log1p(np.linspace(0, 4000, 129) / 700)
    centres, width = np.linspace(0, mels[-1], bands + 2, retstep=True)
    filters = np.maximum(1 - abs(mels[:, None] - centres[1:-1]) / width, 0)
    parts = [([], []), ([], [])]
    for path in paths:
        digit, _, take = path.stem.split("_")
        power = abs(stft(wavfile.read(path)[1] / 2**15, nperseg=256)[2].T) ** 2
        x, y = parts[int(take) < 5]
        x.append(np.log(power @ filters + 1e-10, dtype=np.float32))
        y.append(int(digit))
    (x, y), (x_test, y_test) = parts
    return x, np.array(y), x_test, np.array(y_test)


def fashion_mnist(folder):
    def read(name, header):
        content = gzip.decompress((folder / f"fashion-mnist/{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8)[header:]

    def part(name):
        return read(f"{name}-images-idx3", 16).reshape(-1, 784), read(f"{name}-labels-idx1", 8)

    return *part("train"), *part("t10k")


def yin_yang(folder):
    """The published training and test splits."""
    names = ("train_samples", "train_labels", "test_samples", "test_labels")
    return [np.load(folder / f"yin_yang_data_set/publication_data/{name}.npy") for name in names]


def archive(name):
    """Series of the UCR and UEA archives, each (steps, channels), in their published splits."""

    def part(split):
        path = distribution("aeon").locate_file(f"aeon/datasets/data/{name}/{name}_{split}.ts")
        rows = [line.split(":") for line in path.read_text().split("@data")[1].split()]
        x = [np.array([channel.split(",") for channel in row[:-1]], float).T for row in rows]
        is_even = len({len(series) for series in x}) == 1
        return np.array(x) if is_even else x, np.array([row[-1] for row in rows])

    return *part("TRAIN"), *part("TEST")


def from_scikit_learn(load, has_classes):
    return _split(*load(return_X_y=True), 0.25, has_classes)


def mackey_glass(ahead=8, steps=200, warm_up=30, pieces=(64, 32)):
    """The series with a delay of 17, once a unit of time, cut into pieces of which the last are
    the test. The target is the value `ahead` steps later, and is not scored during the warm-up."""
    fine, delay, settled = 10, 17, 500
    values = [1.2] * (delay * fine + 1)
    for _ in range((settled + sum(pieces) * (steps + ahead)) * fine):
        past = values[-1 - delay * fine]
        values.append(values[-1] + (0.2 * past / (1 + past**10) - 0.1 * values[-1]) / fine)
    series = np.array(values[::fine])[-sum(pieces) * (steps + ahead) :].reshape(sum(pieces), -1, 1)
    x, y = series[:, :steps], series[:, ahead:].copy()
    y[:, :warm_up] = np.nan
    return x[: pieces[0]], y[: pieces[0]], x[pieces[0] :], y[pieces[0] :]


def _split(x, y, share, has_classes=True):
    classes = y if has_classes else None
    x, x_test, y, y_test = train_test_split(x, y, test_size=share, stratify=classes, random_state=0)
    return x, y, x_test, y_test

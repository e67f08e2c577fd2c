"""Fit what a message asks for to its embedding: `make intent`.

The examples in intents/ are model-written and model-labelled, one file for each kind.
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from chatwin.search import embedder, intent
from dev.harness import environment

_PENALTY = 5e-4  # on the squared coefficients; chosen by cross-validation
_STEPS, _RATE, _MOMENTUM = 600, 2, 0.95

with tempfile.TemporaryDirectory() as home:
    os.environ.update(environment(Path(home)))
    model = embedder.get(print)

folder = Path(__file__).with_name("intents")
examples = [(folder / f"{kind}.txt").read_text().splitlines() for kind in intent.Intent._fields]
inputs = np.concatenate([intent.features(model, texts) for texts in examples])
wanted = np.repeat(np.eye(len(examples)), list(map(len, examples)), axis=0)

coefficients = velocity = np.zeros((inputs.shape[1], len(examples)))
for _ in range(_STEPS):
    errors = intent.probabilities(inputs, coefficients) - wanted
    gradient = inputs.T @ errors / len(inputs) + _PENALTY * coefficients
    velocity = _MOMENTUM * velocity - _RATE * gradient
    coefficients = coefficients + velocity

header = f"Written by `make intent`: {' '.join(intent.Intent._fields)}"
np.savetxt(intent.COEFFICIENTS, coefficients, "%.2f", header=header)

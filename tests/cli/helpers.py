"""Test images, and functions that run the command."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt

import qtexture as qt
from experiments.datasets.mosaics import generate_random_mosaic, generate_textures
from qtexture.cli import main

TEXTURES = generate_textures(3, size=192)
MOSAICS = [generate_random_mosaic(3, seed, 192, TEXTURES) for seed in range(3)]
IMAGES = [(mosaic.image * 255).round().astype(np.uint8) for mosaic in MOSAICS]


def run_command(command):
    """Run `qtexture` in this process, and return its exit code."""
    try:
        return main(command.split())
    except SystemExit as exit_request:
        return exit_request.code


def run_python(code, arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(qt.__file__).parent.parent)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-c", code, *arguments.split()]
    return subprocess.run(command, env=environment, text=True, **options)


def create_markers(truth):
    """Return a short horizontal marker at the innermost point of each class."""
    markers = np.zeros(truth.shape, np.uint8)
    for label in np.unique(truth):
        distance = distance_transform_edt(np.pad(truth == label, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(distance.argmax(), distance.shape)
        markers[row - 2 : row + 3, column - 12 : column + 12] = label
    return markers

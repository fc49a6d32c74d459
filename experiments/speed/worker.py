"""Time tasks with whichever qtexture is on the path: `python -P worker.py INPUTS.npz OUTPUT.npz`.

It uses only names that every release has, and imports nothing from experiments/.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import qtexture as qt


def main(input_path: str, output_path: str) -> None:
    inputs = np.load(input_path)
    mosaic, photograph = inputs["mosaic"], inputs["photograph"]
    model: Any = qt.fit(mosaic, markers=inputs["markers"])
    tiles = da.from_array(np.tile(mosaic, (8, 8, 1)), chunks=(1024, 1024, 3))
    tasks: dict[str, Callable[[], Any]] = {
        "default method, 512²": partial(qt.segment, mosaic),
        "predict in tiles, 4096²": lambda: model.predict(tiles).compute(),
        "shi-funt, incremental, 192²": partial(
            qt.segment, photograph, "shi-funt", incremental=True
        ),
        "schettini-pessina, 512²": partial(qt.segment, mosaic, "schettini-pessina", 6),
        "panjwani-healey, 512²": partial(qt.segment, mosaic, "panjwani-healey", 6),
    }
    labels, seconds = [], []
    for task in tasks.values():
        labels.append(task()[:512, :512])
        repeat_count = int(np.clip(1 / timeit.timeit(task, number=1), 2, 25))
        seconds.append(np.median(timeit.repeat(task, number=1, repeat=repeat_count)))
    np.savez(output_path, *labels, names=list(tasks), seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])

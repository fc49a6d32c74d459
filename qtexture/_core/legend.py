"""The names and the colours of a set of classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .palette import Color, get_label_colors

if TYPE_CHECKING:
    from scipy.sparse import coo_array


@dataclass
class Legend:
    """The names and the colours that classes have been given, by number."""

    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, Color] = field(default_factory=dict)

    @staticmethod
    def create(numbers: Iterable[int]) -> Legend:
        """Return the default names and colours of `numbers`."""
        legend = Legend()
        legend.add_classes(numbers)
        return legend

    def add_classes(self, numbers: Iterable[int]) -> None:
        """Give each of `numbers` the default name and colour, unless it has its own."""
        for number, name in complete_class_names(self.names, numbers).items():
            self.names[number] = name
            self.colors.setdefault(number, tuple(get_label_colors(np.array([number]))[0].tolist()))


def complete_class_names(class_names: Mapping[int, str], labels: Iterable[int]) -> dict[int, str]:
    """Return the name of each of `labels`, which by default is "class 1" and so on."""
    return {label: class_names.get(label, f"class {label}") for label in map(int, labels)}


def list_classes(markers: Iterable[coo_array]) -> list[int]:
    """Return the class numbers in any of `markers`, ascending."""
    return sorted({number for each in markers for number in np.unique(each.data).tolist()})

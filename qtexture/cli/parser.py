"""The options of each subcommand. This module does not import NumPy, so `--help` is fast."""

import argparse
import re
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from .. import __version__
from ..io.units import PixelSize, parse_pixel_size
from ..methods import DEFAULT_METHOD, METHODS

MAX_UNTILED_PIXELS = 64_000_000  # more than nearly any camera produces
MAX_REPORT_IMAGES = 24

_EXAMPLES = """\
examples:
  qtexture segment photo.jpg -o labels.png --overlay overlay.png
  qtexture segment scans/ -o results/ --same-classes --table areas.csv
  qtexture fit sample.tif --markers strokes.png --class-names warp,weft -o fabric.model
  qtexture segment scans/ --model fabric.model -o results/ --polygons results/
  qtexture compare photo.jpg -o panel.png
"""
_FIT_OPTIONS = ("detail", "scale", "markers", "same_classes", "normalize")
_LEARNING_OPTIONS = ("classes", *_FIT_OPTIONS, "option")  # which `--model` rules out
_MODEL_OPTIONS = (*_FIT_OPTIONS, "model", "probabilities", "anomaly")  # of the default method
# An option, and those of which it needs one.
_REQUIREMENTS = {
    "outlines": ["overlay", "report"],
    "split_objects": ["objects"],
    "min_area": ["objects", "polygons"],
    "ignore_class": ["table", "report"],
    "class_field": ["markers"],
}


class DeclaredClass(NamedTuple):
    """One item of `--class-names`."""

    number: int  # as given, or else the item's position from 1
    name: str
    color: tuple[int, ...] | None
    has_number: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"qtexture: error: {message} (see {self.prog} --help)\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse the command line. Exit with the code 2 if it is invalid."""
    parser = _Parser(
        prog="qtexture",
        description="Segment images by colour and texture, without pretrained weights.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"qtexture {__version__}")
    # The values of the arguments that some subcommands lack.
    parser.set_defaults(markers=None, model=None, truth=None, whole=False, tile_size=None)
    parser.set_defaults(method=DEFAULT_METHOD)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary, add_options in [
        ("segment", "label the textures in one image or many", _add_segment_options),
        ("fit", "learn classes once, to number them alike in every image", _add_fit_options),
        ("compare", "show every method's result side by side", _add_compare_options),
    ]:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        add_options(command)
        _add_input_options(command)
        command.add_argument(
            "--force",
            action="store_true",
            help="replace files that are not qtexture's own earlier results; never an input",
        )
        command.add_argument("--debug", action="store_true", help="show the traceback of an error")
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help()
        parser.exit(2)
    if conflict := _find_conflict(args):
        commands.choices[args.command].error(conflict)
    args.command_line = shlex.join(sys.argv[1:] if argv is None else argv)
    return args


def _find_conflict(args: argparse.Namespace) -> str | None:
    """Return a description of the first invalid combination of options."""

    def find_flag(names: Sequence[str]) -> str | None:
        given = (name for name in names if getattr(args, name, None))
        return next(map(_get_flag, given), None)

    method = METHODS[args.method]
    if (args.classes or 0) > method.max_classes:
        return f"--classes must be at most {method.max_classes}, not {args.classes}"
    for name, required in _REQUIREMENTS.items():
        if find_flag([name]) and not find_flag(required):
            return f"{_get_flag(name)} needs {' or '.join(map(_get_flag, required))}"
    if args.model and (flag := find_flag(_LEARNING_OPTIONS)):
        return f"{flag} cannot go with --model, whose classes are already fixed"
    if args.command == "compare" and not (args.output or (args.model and args.truth)):
        return "-o is required, except with both --model and --truth"
    if args.command != "segment":
        return None
    if not method.supports_models and (flag := find_flag(_MODEL_OPTIONS)):
        return f"{flag} needs --method {DEFAULT_METHOD}"
    if method.supports_models and args.option:
        return f"--option is for other methods: {args.method} takes --classes, --detail and --scale"
    if not (method.estimates_class_count or args.classes or args.class_names):
        return f"--method {args.method} cannot estimate the number of classes: give --classes"
    if args.connected and (flag := find_flag(["class_names", "probabilities"])):
        return f"{flag} cannot go with --connected, which numbers components instead of classes"
    return None


def _get_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_segment_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("images", nargs="+", metavar="IMAGE", help="image files or directories")
    results = "For several images, each PATH is a directory."
    add = command.add_argument_group("results", results).add_argument
    add(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help="the label file (.png, .tif, .npy or .zarr), whose pixel values are the classes, with "
        "0 for masked pixels",
    )
    add("--overlay", metavar="PATH", help="the classes drawn on the image (.png, .jpg or .tif)")
    add("--outlines", action="store_true", help="draw only the outlines in the overlay")
    add("--polygons", metavar="PATH", help="the regions, for QuPath or QGIS (.geojson or .gpkg)")
    add(
        "--probabilities",
        metavar="PATH",
        help="each class's probability, one band per class (.tif, .npy or .zarr)",
    )
    add(
        "--anomaly",
        metavar="PATH",
        help="above 1 where a uniform texture is unlike every class (.tif, .npy or .zarr)",
    )
    add("--table", metavar="CSV", help="each class's area, share, pieces and mean intensities")
    add(
        "--ignore-class",
        action="append",
        default=[],
        metavar="CLASS",
        help="the name or number of a class to leave out of the shares; may be repeated",
    )
    add("--objects", metavar="CSV", help="each object's class, size, shape and position")
    add(
        "--min-area",
        type=partial(_parse_integer, minimum=0),
        metavar="PIXELS",
        help="leave smaller objects out of --objects and --polygons",
    )
    add("--split-objects", action="store_true", help="separate touching objects in --objects")
    add("--report", metavar="HTML", help="one page of overlays, shares and size distributions")
    add(
        "--format",
        choices=("png", "tif", "npy", "zarr"),
        help="of the label files in a directory (default: png for photographs, zarr for Zarr, "
        "otherwise tif)",
    )
    add("--connected", action="store_true", help="give each connected component its own label")

    add = _add_class_options(command).add_argument
    add(
        "--same-classes",
        action="store_true",
        help="learn the classes from all the images together, so that a number means the same "
        "texture in each (default: each image on its own)",
    )
    add("--model", metavar="FILE", help="use the classes that `qtexture fit` learned")
    add("--method", choices=METHODS, default=DEFAULT_METHOD, help="default: %(default)s")
    _add_method_option(add, "one of the method's own options")

    group = command.add_argument_group(
        "large jobs",
        f"Above {MAX_UNTILED_PIXELS // 10**6} megapixels an image is labelled in tiles.",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--tile-size",
        type=_parse_integer,
        metavar="PIXELS",
        help="use tiles of this side, whatever the image's size; rounded up to a multiple of 512",
    )
    add("--whole", action="store_true", help="read the whole image into memory, whatever its size")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--threads",
        type=_parse_integer,
        metavar="N",
        help="the number of tiles or small images in progress at once (default: one per core)",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="run the tiles, or the files of a batch, on this dask.distributed cluster",
    )


def _add_fit_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("images", nargs="+", metavar="IMAGE", help="image files or directories")
    add("-o", "--output", required=True, metavar="FILE", help="the model, for `segment --model`")
    add("--report", metavar="HTML", help="one page of overlays and of the left-out accuracy")
    _add_class_options(command)


def _add_compare_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("image", metavar="IMAGE")
    add("-o", "--output", metavar="FILE", help="the montage (.png, .jpg or .tif)")
    add("--model", metavar="FILE", help="score this model's classes by number, and no method")
    add("--truth", metavar="FILE", help="a true label map, to score each method against")
    add(
        "--classes",
        type=_parse_integer,
        metavar="K",
        help="the number of classes, for every method",
    )
    _add_method_option(add, "an option for every method that has it")
    command.set_defaults(whole=True)


def _add_method_option(add_argument: Any, summary: str) -> None:
    add_argument(
        "--option",
        type=_parse_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"{summary}, such as window=7; may be repeated",
    )


def _add_class_options(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("classes")
    add = group.add_argument
    add("--classes", type=_parse_integer, metavar="K", help="their number (default: estimated)")
    add(
        "--detail",
        type=_parse_positive,
        metavar="D",
        help="above 1 for more classes, below for fewer",
    )
    add(
        "--scale",
        type=_parse_positive,
        metavar="PIXELS",
        help="the size of the texture's grain (default: estimated)",
    )
    add(
        "--markers",
        metavar="PATH",
        help="a few strokes for each class: an image with one colour per class on a transparent, "
        "white or black layer, or annotations from QuPath, QGIS, ImageJ or LabelMe; for several "
        "images, a directory of files named like them, or one georeferenced layer",
    )
    add("--class-field", metavar="NAME", help="the field of the annotations that holds the class")
    add(
        "--normalize",
        action="store_true",
        help="scale each image to its own range, for images of arbitrary exposure",
    )
    add(
        "--class-names",
        type=_parse_class_names,
        default=[],
        metavar="NAMES",
        help="such as tumour,stroma in class order, or 2=stroma; '#ff0000=tumour,#00ff00=stroma' "
        "also numbers the marker colours in that order",
    )
    return group


def _add_input_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("input").add_argument
    add(
        "--mask",
        metavar="PATH",
        help="an image that is black or transparent at the pixels to exclude, or annotations that "
        "cover the pixels to keep; or a directory of masks named like the images",
    )
    add(
        "--page",
        type=_parse_integer,
        metavar="N",
        help="one page of a stack, from 1 (default: all)",
    )
    add(
        "--pixel-size",
        type=_parse_pixel_size,
        metavar="SIZE",
        help="such as 0.5um, or 2x3mm for width and height (default: the file's calibration)",
    )
    add("--bands", type=_parse_bands, metavar="LIST", help="such as 4,3,2 or 1-6 (default: all)")
    add(
        "--channel-axis",
        type=int,
        metavar="AXIS",
        help="the axis of the bands, counted from 0, if the file does not declare it",
    )
    add(
        "--alpha",
        action=argparse.BooleanOptionalAction,
        help="whether the last band is alpha (default: the format or its values decide)",
    )
    add(
        "--seed",
        type=partial(_parse_integer, minimum=0),
        default=0,
        metavar="N",
        help="of random choices (default: 0)",
    )


def _parse_integer(text: str, minimum: int = 1) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise argparse.ArgumentTypeError(f"must be an integer of at least {minimum}, not {text!r}")
    return int(text)


def _parse_positive(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")


def _parse_bands(text: str) -> tuple[int, ...]:
    bands: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"([1-9]\d{0,3})(?:-([1-9]\d{0,3}))?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise argparse.ArgumentTypeError(f"must look like 4,3,2 or 1-6, not {text!r}")
        bands += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(bands)


def _parse_pixel_size(text: str) -> PixelSize:
    if pixel_size := parse_pixel_size(text):
        return pixel_size
    raise argparse.ArgumentTypeError(f"must be a length such as 0.5um, 2x3mm or 10m, not {text!r}")


def _parse_class_names(text: str) -> list[DeclaredClass]:
    """Parse items such as "fat", "2=fat" or "#ff0000=fat"."""
    classes = []
    for position, part in enumerate(text.split(","), 1):
        match = re.fullmatch(r"\s*(?:(?:([1-9]\d{0,8})|#([\da-fA-F]{6}))\s*=)?\s*(\S.*?)\s*", part)
        if not match:
            raise argparse.ArgumentTypeError(f"has an empty name: {text!r}")
        number, color_code, name = match.groups()
        color = tuple(bytes.fromhex(color_code)) if color_code else None
        classes.append(DeclaredClass(int(number or position), name, color, bool(number)))
    if len({each.number for each in classes}) < len(classes):
        raise argparse.ArgumentTypeError(f"gives one class two names: {text!r}")
    return classes


def _parse_option(text: str) -> tuple[str, Any]:
    import ast

    name, separator, value = text.partition("=")
    name = name.replace("-", "_")
    if not (separator and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"must look like window=7, not {text!r}")
    is_keyword = value.lower() in ("true", "false", "none")
    try:
        return name, ast.literal_eval(value.capitalize() if is_keyword else value)
    except ValueError, SyntaxError:
        return name, float(value) if value == "inf" else value

"""The pictures of docs/gallery.md, made by running that page's own code."""

import re
from contextlib import chdir

from experiments.common.options import create_parser
from experiments.common.paths import ROOT

PAGE = ROOT / "docs" / "gallery.md"


def main(argv: list[str] | None = None) -> None:
    args = create_parser(__doc__, "gallery").parse_args(argv)
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    args.out.mkdir(parents=True, exist_ok=True)
    with chdir(args.out):
        exec(compile("\n".join(examples), PAGE.name, "exec"), {})


if __name__ == "__main__":
    main()

"""Fetch the public data sets at pinned commits, and convert them to the layout that --data reads.

It needs git 2.35 or later. A rerun skips complete sets, and reuses every repository that is
already fetched. The sets are third-party data for evaluation, and most state no licence.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath

from experiments.download.sources import DATASETS, Source

WORK_DIRECTORY = ".download"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("directory", type=Path, metavar="DIRECTORY", help="where the data sets go")
    add("--sets", nargs="+", choices=DATASETS, default=list(DATASETS), help="default: all")
    add("--mirror", default="https://github.com", help="serves OWNER/NAME (default: %(default)s)")
    args = parser.parse_args(argv)
    if shutil.which("git") is None:
        parser.error("git is not installed")
    failed_names = []
    for number, name in enumerate(args.sets, start=1):
        is_complete = (args.directory / name).exists()
        status = "exists" if is_complete else "downloading"
        print(f"[{number}/{len(args.sets)}] {name}: {status}", flush=True)
        try:
            if not is_complete:
                download_dataset(name, args.directory, args.mirror)
        except (OSError, ValueError, KeyError, subprocess.CalledProcessError) as error:
            print(f"{name} failed: {error!r}", file=sys.stderr)
            failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}. The same command resumes.")
    print(f"Done. {args.directory / WORK_DIRECTORY} holds the repositories, and can be deleted.")


def download_dataset(name: str, directory: Path, mirror: str) -> None:
    """Create `directory/name`, which appears only when its conversion is complete."""
    convert, sources = DATASETS[name]
    work_directory = directory.resolve() / WORK_DIRECTORY
    paths = [fetch_source(source, work_directory, mirror) for source in sources]
    partial_directory = work_directory / f"{name}.partial"
    shutil.rmtree(partial_directory, ignore_errors=True)
    partial_directory.mkdir()
    convert(partial_directory, *paths)
    if not any(partial_directory.iterdir()):
        raise ValueError(f"{paths[0]} has none of the expected files")
    partial_directory.rename(directory / name)


def fetch_source(source: Source, work_directory: Path, mirror: str) -> Path:
    """Check out the files of `source`, and return its directory.

    The clone has no file contents. The sparse checkout then fetches those that it needs at once.
    """
    # Windows does not allow a directory's name to end in a full stop.
    clone = work_directory / source.repository.replace("/", "_").rstrip(".")
    if not clone.exists():
        partial_clone = clone.with_name(f"{clone.name}.partial")
        shutil.rmtree(partial_clone, ignore_errors=True)
        url = f"{mirror.rstrip('/')}/{source.repository}"
        _run_git("clone", "--filter=blob:none", "--no-checkout", "--", url, partial_clone)
        partial_clone.rename(clone)
    patterns = [str(PurePosixPath("/", source.path, pattern)) for pattern in source.patterns]
    _run_git("-C", clone, "sparse-checkout", "set", "--no-cone", *patterns)
    _run_git("-C", clone, "checkout", "--force", "--detach", source.commit)
    return clone / source.path


def _run_git(*arguments: str | Path) -> None:
    subprocess.run(["git", *arguments], check=True)

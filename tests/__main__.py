"""`python -m tests [pytest's arguments]`: install what is missing, then run pytest."""

import subprocess
import sys

from experiments.common.bootstrap import ensure_packages

if __name__ == "__main__":
    ensure_packages(["reproduce", "large", "test"], ["-m", "tests", *sys.argv[1:]])
    sys.exit(subprocess.call([sys.executable, "-m", "pytest", *sys.argv[1:]]))

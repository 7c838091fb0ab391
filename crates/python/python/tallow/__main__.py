"""The `tallow` command."""

import signal
import sys

from tallow._native import run_program


def main() -> None:
    # The program handles signals itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_program(["tallow", *sys.argv[1:]]))


if __name__ == "__main__":
    main()

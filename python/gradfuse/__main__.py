"""The command `gradfuse`, for ONNX models and program files."""

import os
import sys

from . import _core


def main() -> int:
    return _core._run_command([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

"""The `ta` process."""

import gc
import sys


def run() -> None:
    try:
        from transform_assets.cli.main import main  # in here, so that an early Ctrl-C shows no traceback

        code = main()
    except KeyboardInterrupt:
        code = 2
    gc.freeze()  # or the process spends a second on collecting before it ends
    sys.exit(code)


if __name__ == "__main__":
    run()

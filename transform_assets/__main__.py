"""The `ta` process."""

import sys

from transform_assets.core.garbage_collection import skip_last_collection


def run() -> None:
    skip_last_collection()
    try:
        from transform_assets.cli.main import main  # in here, so that an early Ctrl-C shows no traceback

        code = main()
    except KeyboardInterrupt:
        code = 2
    sys.exit(code)


if __name__ == "__main__":
    run()

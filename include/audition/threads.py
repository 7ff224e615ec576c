"""How the libraries' thread pools behave in our processes."""

import os


def share_cores() -> None:
    """For an entry point to call, before torch is imported.

    By default torch's threads spin for milliseconds after each operation, so that two processes on
    the same cores, such as a service and its judge, slow each other many times over.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

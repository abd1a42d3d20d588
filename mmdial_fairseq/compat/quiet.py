"""Importing fairseq without its side effects on the caller's log."""

import importlib
import logging
import warnings


def import_fairseq() -> None:
    """As it loads, fairseq configures the root logger, logs, and uses what torch has deprecated."""
    placeholder = logging.NullHandler()  # with a handler in place, `basicConfig` does nothing
    logging.root.addHandler(placeholder)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            importlib.import_module("fairseq")
    finally:
        logging.root.removeHandler(placeholder)

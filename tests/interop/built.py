import os
import sys
from pathlib import Path

DEBUG = Path(__file__).resolve().parents[2] / "target/debug"
BINARY = os.environ.get("JSONMILL_BINARY", DEBUG / "jsonmill")


def library(name: str) -> Path:
    """A plugin of ours that the binary lacks."""
    return DEBUG / f"libjsonmill_{name}.{'dylib' if sys.platform == 'darwin' else 'so'}"

import os
from pathlib import Path

BINARY = os.environ.get("JSONMILL_BINARY", Path(__file__).resolve().parents[2] / "target/debug/jsonmill")

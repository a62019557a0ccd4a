"""What the cluster tests are made of."""
import os
import pathlib

ROOT = pathlib.Path(__file__).resolve().parents[3]
E2E = ROOT / "tests/e2e"
BIN = pathlib.Path(os.environ.get("BIN", ROOT / "build/bin"))
RECORDINGS = ROOT / "tests/recordings/jobs"

import sys
from pathlib import Path

# The fuzz targets are not installed, and only their runner needs atheris.
sys.path.append(str(Path(__file__).parents[2] / "fuzz"))

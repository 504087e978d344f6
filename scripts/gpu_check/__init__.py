"""The parts of scripts/check_gpu.sh. They need only the standard library, as the node may lack the rest."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

"""The parts of scripts/compare. doc/compare.md has the method."""

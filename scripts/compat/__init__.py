"""The parts of scripts/compatibility."""

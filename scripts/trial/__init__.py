"""The parts of scripts/trials."""

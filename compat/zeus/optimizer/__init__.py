"""Optimizers that change a setting while a job trains."""

"""Helpers that Zeus's users import."""

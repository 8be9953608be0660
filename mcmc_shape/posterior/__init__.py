"""Summaries, measurements and diagnostics of samples."""

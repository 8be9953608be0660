"""Landmarks seen in calibrated projections."""

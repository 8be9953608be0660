"""Volumes and pictures: thresholds, profiles and masks."""

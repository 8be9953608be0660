"""Scans: meshes, point clouds and outlines without correspondence."""

"""Meshes, landmarks, poses and searches on them."""

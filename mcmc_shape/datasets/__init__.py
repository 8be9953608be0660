"""Data to try things on: a generated bone, and a public femur."""

from mcmc_shape.datasets.public import Femur, femur
from mcmc_shape.datasets.synthetic import Subject, bone, random_subject

__all__ = ["Femur", "Subject", "bone", "femur", "random_subject"]

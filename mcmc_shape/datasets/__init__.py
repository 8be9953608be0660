"""Data to try things on: a generated bone, generated radiographs of a joint, and a public femur."""

from mcmc_shape.datasets.finger import JOINT_SPACE, Joint, joints
from mcmc_shape.datasets.public import Femur, femur
from mcmc_shape.datasets.scans import ct_image
from mcmc_shape.datasets.synthetic import Subject, bone, random_subject

__all__ = ["JOINT_SPACE", "Femur", "Joint", "Subject", "bone", "ct_image", "femur", "joints", "random_subject"]

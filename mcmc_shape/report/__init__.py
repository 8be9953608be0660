"""One offline page about a fit."""

"""Jobs made of fits: registration, calibration, a case's files."""

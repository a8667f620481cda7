"""Checking the judge: human review, calibration against it, bias probes and the strict comparison."""

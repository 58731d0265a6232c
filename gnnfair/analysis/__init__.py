"""What is done with predictions: audit, scan, post-process, apply and compare."""

"""Data set readers, density targets, training batches and rendered scenes."""

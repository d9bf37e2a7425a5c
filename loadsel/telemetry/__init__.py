"""Samples, and the store that downsamples them onto the time grid."""

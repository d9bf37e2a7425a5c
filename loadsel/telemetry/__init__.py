"""Samples, and the rolling buffer that folds them onto the time grid."""

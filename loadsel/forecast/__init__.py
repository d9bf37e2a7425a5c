"""Forecasts of load: candidate features, the model, its bounds and its baselines."""

"""Forecasts of hourly load, from an hour to two weeks ahead: for the plan, and for long horizons."""

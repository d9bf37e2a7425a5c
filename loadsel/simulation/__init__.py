"""Simulated fleets: a seeded one for the demo and tests, and ones that follow advice on a trace's demand."""

from loadsel.simulation.fleet import SimulatedFleet

__all__ = ["SimulatedFleet"]

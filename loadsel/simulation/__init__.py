"""A seeded fleet of simulated game servers, for the demo, tests and benchmarks."""

from loadsel.simulation.fleet import SimulatedFleet

__all__ = ["SimulatedFleet"]

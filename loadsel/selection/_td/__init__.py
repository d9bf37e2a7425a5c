"""TD-guided elimination in numpy alone, so that a refit pays for neither scikit-learn nor numba."""

"""Choosing what feeds the forecaster. The selector ranks the candidates, and each must then earn its cost."""

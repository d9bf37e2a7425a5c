"""Endpoints for scalers, and for the operator to steer the advice."""

from loadsel_daemon import control_api, scaler_api

routes = [*scaler_api.routes, *control_api.routes]

"""Endpoints for scalers, and for the operator to steer the advice."""

from aiohttp import web

routes = web.RouteTableDef()

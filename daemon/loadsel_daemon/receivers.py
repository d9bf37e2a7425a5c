"""Endpoints that take telemetry in the formats of other systems."""

from aiohttp import web

routes = web.RouteTableDef()

apiVersion: v2
name: loadsel
description: Load forecasts and rebalancing advice for the servers of online games
type: application
version: 0.1.0
appVersion: 0.1.0

# The same stack on a simulated fleet. Its own name gives it its own volumes, apart from real data.
name: loadsel-demo

services:
  loadsel:
    command: [demo]
    environment:
      LOADSEL_CONFIG: ""

// A Minecraft server on loopback: node server.js VERSION PORT SLOTS
const { createMCServer } = require('flying-squid')
const defaults = require('flying-squid/config/default-settings.json')

const [version, port, slots] = process.argv.slice(2)
createMCServer({
  ...defaults,
  version,
  host: '127.0.0.1',
  port: Number(port),
  'max-players': Number(slots),
  'online-mode': false,
  logging: false,
  worldFolder: undefined,
  generation: { name: 'superflat', options: {} },
  'view-distance': 2
})

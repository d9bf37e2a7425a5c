// Minecraft players: node bots.js VERSION
// Each line of input is "join NAME PORT" or "leave NAME", and gets one line in answer.
const { once } = require('events')
const { createInterface } = require('readline')
const { createBot } = require('mineflayer')

const bots = new Map()
const commands = {
  async join (username, port) {
    const options = { host: '127.0.0.1', port: Number(port), version: process.argv[2], auth: 'offline' }
    const bot = createBot({ ...options, username, physicsEnabled: false, logErrors: false })
    bots.set(username, bot.on('error', console.error))
    await once(bot, 'spawn', { signal: AbortSignal.timeout(60_000) })
  },
  async leave (username) {
    const bot = bots.get(username)
    bot.quit()
    await once(bot, 'end')
  }
}

createInterface({ input: process.stdin }).on('line', line => {
  const [command, ...values] = line.split(' ')
  commands[command](...values).then(() => console.log('done'), error => console.log(error.message))
})

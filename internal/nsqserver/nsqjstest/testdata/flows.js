// Publishes and consumes with nsqjs, and prints a line for each delivery.
// Arguments: nsqd's TCP address, then its HTTP address.
const {once} = require('events')
const {promisify} = require('util')
const nsq = require('nsqjs')

const [tcpAddress, httpAddress] = process.argv.slice(-2)
const delayMs = 300

async function flow(topic, options, discovery) {
  const [host, port] = tcpAddress.split(':')
  const writer = new nsq.Writer(host, Number(port), options)
  writer.connect()
  await once(writer, 'ready')
  const publish = promisify(writer.publish.bind(writer))
  await publish(topic, 'één')
  await publish(topic, ['two', {n: 3}, 'again'])
  const due = Date.now() + delayMs
  await promisify(writer.deferPublish.bind(writer))(topic, ['later'], delayMs)
  writer.close()

  const reader = new nsq.Reader(topic, 'c', {...options, ...discovery, maxInFlight: 10})
  let left = 5
  reader.on('message', (message) => {
    const body = message.body.toString()
    console.log(topic, body, message.attempts, ...(body === 'later' && Date.now() < due ? ['early'] : []))
    message.touch()
    if (body === 'again' && message.attempts === 1) {
      return message.requeue(10, false)
    }
    message.finish()
    left--
  })
  reader.on('error', fail)
  reader.connect()
  while (left > 0 || !(await drained(topic))) {
    await new Promise((resolve) => setTimeout(resolve, 20))
  }
  reader.close()
}

// drained says whether nsqd has understood every FIN.
async function drained(topic) {
  const stats = await (await fetch(`http://${httpAddress}/stats?format=json&topic=${topic}`)).json()
  const channel = stats.topics[0].channels[0]
  return channel.depth + channel.in_flight_count + channel.deferred_count === 0
}

function fail(error) {
  console.error(error)
  process.exit(1)
}

Promise.all([
  flow('direct', {}, {nsqdTCPAddresses: tcpAddress}),
  flow('lookup', {deflate: true}, {lookupdHTTPAddresses: httpAddress}),
]).then(() => process.stdout.write('', () => process.exit(0)), fail)

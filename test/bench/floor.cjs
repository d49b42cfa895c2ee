// The least that Node can do: sends recorded requests all at once, and throws the answers away.
const { connect } = require('node:http2');
const { readFileSync } = require('node:fs');

const { server, ca, requests } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const session = connect(server, { ca, settings: { initialWindowSize: 2 ** 24 } }, () => session.setLocalWindowSize(2 ** 26));
let open = requests.length;
for (const headers of requests) {
  session
    .request(headers)
    .resume()
    .on('end', () => --open || process.exit());
}

// Stands in for the Helm 2 client: it calls Tiller as its environment says, and prints what it found as one JSON line.
// `exit N` ends with that code, and `wait` stays until its input closes.
import { readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import { TillerClient } from '../../src/tiller/grpc.ts';

const { env } = process;
const args = process.argv.slice(2);
const [host, port] = env.HELM_HOST.split(':');
const [ca, cert, key] = [env.HELM_TLS_CA_CERT, env.HELM_TLS_CERT, env.HELM_TLS_KEY].map((file) => readFileSync(file));
const tiller = new TillerClient(connect({ host, port: Number(port), ca, cert, key, ALPNProtocols: ['h2'] }));
const version = await tiller.version();
tiller.close();
const kubeconfig = JSON.parse(readFileSync(env.KUBECONFIG, 'utf8'));
console.log(
  JSON.stringify({
    args,
    version,
    host,
    port: Number(port),
    home: env.HELM_HOME,
    tillerNamespace: env.TILLER_NAMESPACE,
    kubeconfig,
  }),
);
if (args[0] === 'exit') process.exitCode = Number(args[1]);
if (args[0] === 'wait') process.stdin.resume();

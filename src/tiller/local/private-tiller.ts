// Starts a Tiller for one run. It listens on a free loopback port, and accepts only a client certificate made for this
// run.
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { connect } from 'node:tls';
import { messageOf, UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { every, polls } from '../../core/poll.ts';
import { freePorts } from '../../core/ports.ts';
import type { PrivateFolder } from '../../core/private-folder.ts';
import { type Started, startProgram } from '../../core/program.ts';
import type { Masker } from '../../secrets/masker.ts';
import { type Identity, issueCertificate } from './issue-certificate.ts';

export interface PrivateTillerOptions {
  program: string;
  driver: string;
  /** The folder for the keys and certificates. */
  folder: PrivateFolder;
  signal?: AbortSignal;
  env: NodeJS.ProcessEnv;
  log: Log;
  masker: Masker;
}

const HOST = '127.0.0.1';
const START_LIMIT_MS = 30_000;
const START_ATTEMPTS = 3;
const DAY_MS = 86_400_000;

/** Gives the environment with which a Helm 2 client reaches this Tiller. Tiller is stopped when this process ends. */
export async function startPrivateTiller(options: PrivateTillerOptions): Promise<NodeJS.ProcessEnv> {
  const validity = { from: new Date(Date.now() - DAY_MS), to: new Date(Date.now() + 7 * DAY_MS) };
  const ca = await issueCertificate('tillerless run', validity);
  const [server, client] = [
    await issueCertificate('tiller', validity, ca),
    await issueCertificate('helm', validity, ca),
  ];
  const save = options.folder.write;

  const caFile = save('ca.crt', ca.cert);
  const tlsFlags = [
    '-tls',
    '-tls-verify',
    `-tls-ca-cert=${caFile}`,
    `-tls-cert=${save('tiller.crt', server.cert)}`,
    `-tls-key=${save('tiller.key', server.key)}`,
  ];
  return {
    HELM_HOST: `${HOST}:${await listen(options, tlsFlags, ca, client)}`,
    HELM_TLS_ENABLE: 'true',
    HELM_TLS_VERIFY: 'true',
    HELM_TLS_HOSTNAME: HOST,
    HELM_TLS_CA_CERT: caFile,
    HELM_TLS_CERT: save('helm.crt', client.cert),
    HELM_TLS_KEY: save('helm.key', client.key),
  };
}

async function listen(
  { program, driver, folder, env, log, masker, signal }: PrivateTillerOptions,
  tlsFlags: string[],
  ca: Identity,
  client: Identity,
): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    const [port = 0] = await freePorts(1);
    const flags = [`-listen=${HOST}:${port}`, `-probe-listen=${HOST}:0`, `-storage=${driver}`, ...tlsFlags];
    signal?.throwIfAborted();
    const tiller = await startProgram(program, flags, { env, stdio: ['ignore', 'ignore', 'pipe'] });
    const lines: string[] = [];
    createInterface(tiller.child.stderr as NodeJS.ReadableStream).on('line', (line) => {
      if (lines.length < 100) lines.push(line);
      log.debug(`tiller: ${masker.text(line)}`);
    });
    const ending = tiller.exited.then((code) => `exited with ${code}`, messageOf);
    await stopEvenIfKilled(tiller, folder.path);
    const failure = await untilListening(port, ca, client, ending, signal);
    if (!failure) return port;
    await tiller.stop();
    // Another program can take the port after we found it free and before Tiller starts.
    if (attempt < START_ATTEMPTS && lines.some((line) => /address already in use|socket address/.test(line))) continue;
    const isTooOld = lines.some((line) => line.includes('not defined: -probe-listen'));
    const cause = isTooOld
      ? 'before 2.14 it always opens a port on every interface; use 2.17'
      : masker.text(lines.slice(-3).join('\n'));
    throw new UserError(`Tiller (${program}) did not start: it ${failure}${cause && `: ${cause}`}`);
  }
}

/** Resolves to what went wrong, if anything. Only our own Tiller can complete the handshake. */
async function untilListening(
  port: number,
  ca: Identity,
  { cert, key }: Identity,
  ending: Promise<string>,
  signal?: AbortSignal,
): Promise<string | undefined> {
  for await (const _ of polls(START_LIMIT_MS, signal, every(20))) {
    const socket = connect({ host: HOST, port, ca: ca.cert, cert, key, ALPNProtocols: ['h2'] }).on('error', () => {});
    const isUp = await once(socket, 'secureConnect', { signal: AbortSignal.timeout(2000) }).then(Boolean, () => false);
    socket.destroy();
    if (isUp) return undefined;
    const ended = await Promise.race([ending, undefined]);
    if (ended) return ended;
  }
  return `was not listening within ${START_LIMIT_MS / 1000} s`;
}

/** No handler runs on SIGKILL, so a shell waits for our end of a pipe to close, and then cleans up in our place. */
async function stopEvenIfKilled({ child, exited }: Started, folder: string): Promise<void> {
  if (process.platform === 'win32' || !child.pid) return;
  const args = ['-c', 'read _; kill "$1"; rm -rf -- "$2"', 'sh', String(child.pid), folder];
  const watchdog = await startProgram('/bin/sh', args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  exited.then(watchdog.stop, watchdog.stop);
}

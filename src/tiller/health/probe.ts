// Calls Tiller through a port-forward, and tells faults of the tunnel, of TLS and of Tiller itself apart. The helm
// command reports them all as a timeout.

import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkServerIdentity, connect as connectTls, type TLSSocket } from 'node:tls';
import { isForbidden } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { authoritiesFor } from '../../cluster/http/trust.ts';
import type { Tunnel } from '../../cluster/pod-streams.ts';
import { codeOf, messageOf, UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import { type KubeObject, nameOf } from '../../manifest/object.ts';
import type { Tiller } from '../find.ts';
import { GrpcError, TillerClient } from '../grpc.ts';
import type { ClientTls, TillerFinding, TillerScope } from './finding.ts';

export interface Probe {
  version?: string;
  findings: TillerFinding[];
}

type Fault = Pick<TillerFinding, 'id' | 'message' | 'remedy'>;

const ANY_TLS: ClientTls = { verify: false, hostname: '127.0.0.1' };
const CLIENT_FLAGS = "--tls-cert and --tls-key, with a valid certificate from the CA in Tiller's Secret";

export async function probeTiller(
  { snapshot: { cluster, masker }, clientTls }: TillerScope,
  tiller: Tiller,
  pod: KubeObject,
): Promise<Probe> {
  const { version, failure: raw } = await callTiller(cluster, pod, tiller.port, clientTls);
  if (!raw) return { version, findings: [] };
  const failure = { ...raw, cause: masker.text(raw.cause) };
  const callTheOtherWay = () => callTiller(cluster, pod, tiller.port, clientTls ? undefined : ANY_TLS);
  const mismatch = failure.at === 'connection' ? await tlsFault(failure, clientTls, callTheOtherWay) : undefined;
  const fault =
    mismatch ?? (failure.at === 'tunnel' ? tunnelFault(pod, failure) : tillerFault(tiller, failure, version));
  return { version, findings: [{ ...fault, severity: 'error', object: nameOf(pod) }] };
}

function tunnelFault(pod: KubeObject, { cause }: CallFailure): Fault {
  const node = stringAt(pod, 'spec', 'nodeName') ?? 'unknown';
  const check = /socat/.test(cause)
    ? `Put socat on the kubelet's PATH on node ${node}`
    : `Check the kubelet of node ${node}, and that any proxy on the way passes WebSockets`;
  return {
    id: 'tiller-tunnel-failed',
    message: `the port-forward through node ${node} fails, which says nothing about Tiller itself: ${cause}`,
    remedy: `${check}. list, diff, delete, migrate and run need no tunnel`,
  };
}

function tillerFault({ port }: Tiller, { at, cause }: CallFailure, version: string | undefined): Fault {
  if (version)
    return {
      id: 'tiller-list-failed',
      message: `Tiller ${version} answers, but cannot list releases: ${cause}`,
      remedy: "Give Tiller's account access to its storage, and check that its pod reaches the API server",
    };
  const symptom =
    at === 'closed-port' ? `nothing listens on port ${port} in the pod` : `Tiller does not give its version: ${cause}`;
  return {
    id: 'tiller-not-answering',
    message: `the tunnel works, but ${symptom}`,
    remedy: "Read Tiller's log, and restart its pod",
  };
}

/**
 * Finds a TLS mismatch by also calling the other way, with or without TLS. Tiller's settings cannot be relied on, since
 * its pod may be older than they are.
 */
async function tlsFault(
  failure: CallFailure,
  tls: ClientTls | undefined,
  callTheOtherWay: () => Promise<Call>,
): Promise<Fault | undefined> {
  const mismatch = (message: string, remedy: string): Fault => ({ id: 'tiller-tls-mismatch', message, remedy });
  const { code = '', cause } = failure;
  if (!tls) {
    const other = await callTheOtherWay();
    if (!other.version && !refusedClient(other.failure)) return undefined;
    return mismatch(
      'Tiller expects TLS, and hangs up on a plain connection',
      `Pass --tls${other.version ? '' : `, ${CLIENT_FLAGS}`}`,
    );
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return mismatch(
      `Tiller's TLS certificate is not for "${tls.hostname}": ${cause}`,
      'Pass one of its names as --tls-hostname',
    );
  if (/^(?!ERR_).*(CERT|SIGNATURE|ISSUER)/.test(code))
    return mismatch(
      `Tiller's TLS certificate cannot be verified: ${cause}`,
      'Pass the CA that issued it as --tls-ca-cert, or renew it',
    );
  if (refusedClient(failure))
    return mismatch(
      `Tiller refuses ${tls.cert ? `the TLS client certificate ${tls.cert.source}` : 'a TLS client without a certificate'}`,
      `Pass ${CLIENT_FLAGS}`,
    );
  const { version } = await callTheOtherWay();
  return version ? mismatch('Tiller does not use TLS, but the client does', 'Leave out the --tls flags') : undefined;
}

// Under TLS 1.3 a client is refused only after the handshake, and the connection may close before the alert arrives.
function refusedClient(failure: CallFailure | undefined): boolean {
  return failure?.at === 'connection' && (failure.completedHandshake === true || /ALERT/.test(failure.code ?? ''));
}

interface Call {
  version?: string;
  /** Absent where Tiller gave its version and a listing. */
  failure?: CallFailure;
}

interface CallFailure {
  /** Where the call failed. `connection` means that it was cut or garbled, as when the two sides disagree on TLS. */
  at: 'tunnel' | 'closed-port' | 'connection' | 'tiller';
  /** The cause, not masked yet. */
  cause: string;
  code?: string;
  /** The other side completed a TLS handshake. */
  completedHandshake?: boolean;
}

const STEP_LIMIT_MS = 5000;
// Tiller decodes every record for any listing.
const LISTING_LIMIT_MS = 15_000;
const NODE_ERROR_WAIT_MS = 1000;
const CLOSED_BY_TILLER = /connection reset|broken pipe/i;

class NoAnswerError extends UserError {}

/**
 * Calls Tiller once, as the helm command does, and says how far that got. Rejects only if this user may not
 * port-forward.
 */
async function callTiller(cluster: Cluster, pod: KubeObject, port: number, tls?: ClientTls): Promise<Call> {
  const { portForward } = await import('../../cluster/pod-streams.ts');
  try {
    return await queryTiller(await within(STEP_LIMIT_MS, portForward(cluster, pod, port)), tls);
  } catch (error) {
    if (!(error instanceof UserError) || isForbidden(error)) throw error;
    return { failure: { at: 'tunnel', cause: error.message } };
  }
}

async function queryTiller(tunnel: Tunnel, tls: ClientTls | undefined): Promise<Call> {
  let client: TillerClient | undefined;
  let version: string | undefined;
  try {
    client = new TillerClient(tls ? await within(STEP_LIMIT_MS, secure(tunnel.stream, tls)) : tunnel.stream);
    version = await within(STEP_LIMIT_MS, client.version());
    await within(LISTING_LIMIT_MS, client.listReleases(version));
    return { version };
  } catch (error) {
    // OpenSSL's errors carry a short reason beside their long message.
    const cause = stringAt(error, 'reason') ?? messageOf(error);
    if (version || error instanceof GrpcError) return { version, failure: { at: 'tiller', cause } };
    const nodeError = (await Promise.race([tunnel.nodeError, sleep(NODE_ERROR_WAIT_MS, '', { ref: false })])).trim();
    if (nodeError && !CLOSED_BY_TILLER.test(nodeError))
      return { failure: { at: /connection refused/i.test(nodeError) ? 'closed-port' : 'tunnel', cause: nodeError } };
    const at = error instanceof NoAnswerError ? 'tiller' : 'connection';
    return { failure: { at, cause, code: codeOf(error), completedHandshake: Boolean(tls && client) } };
  } finally {
    client?.close();
    tunnel.close();
  }
}

function secure(socket: Tunnel['stream'], { cert, key, ca, verify, hostname }: ClientTls): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const secured: TLSSocket = connectTls({
      socket,
      cert: cert?.text,
      key: key?.text,
      ca: authoritiesFor({ ca: ca?.text, rejectUnauthorized: verify }),
      rejectUnauthorized: verify,
      allowPartialTrustChain: true,
      servername: isIP(hostname) ? undefined : hostname,
      checkServerIdentity: (_, certificate) => checkServerIdentity(hostname, certificate),
      ALPNProtocols: ['h2'],
    });
    secured.on('error', reject).once('secureConnect', () => resolve(secured));
  });
}

async function within<T>(limitMs: number, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new NoAnswerError(`no answer within ${limitMs / 1000} s`)), limitMs);
  });
  return Promise.race([work, timeout]).finally(() => clearTimeout(timer));
}

// One attempt to talk to Tiller as the helm command does, and how far it got.
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkServerIdentity, connect as connectTls, type TLSSocket } from 'node:tls';
import { isForbidden } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { authoritiesFor } from '../../cluster/http/trust.ts';
import type { Tunnel } from '../../cluster/pod-streams.ts';
import { codeOf, messageOf, UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { GrpcError, TillerClient } from '../grpc.ts';
import type { ClientTls } from './finding.ts';

export interface Call {
  version?: string;
  /** Absent where Tiller gave its version and a listing. */
  failure?: CallFailure;
}

export interface CallFailure {
  /** `connection`: it was cut, or carried something unexpected, as happens when the two sides disagree on TLS. */
  at: 'tunnel' | 'closed-port' | 'connection' | 'tiller';
  /** Not yet masked. */
  cause: string;
  code?: string;
  /** The other side completed a TLS handshake. */
  shookHands?: boolean;
}

const STEP_LIMIT_MS = 5000;
// Tiller decodes every record for any listing.
const LISTING_LIMIT_MS = 15_000;
const NODES_LAST_WORD_MS = 1000;
const CLOSED_BY_TILLER = /connection reset|broken pipe/i;

class Silence extends UserError {}

/** Rejects only where this user may not port-forward. */
export async function callTiller(cluster: Cluster, pod: KubeObject, port: number, tls?: ClientTls): Promise<Call> {
  const { portForward } = await import('../../cluster/pod-streams.ts');
  try {
    return await converse(await within(STEP_LIMIT_MS, portForward(cluster, pod, port)), tls);
  } catch (error) {
    if (!(error instanceof UserError) || isForbidden(error)) throw error;
    return { failure: { at: 'tunnel', cause: error.message } };
  }
}

async function converse(tunnel: Tunnel, tls: ClientTls | undefined): Promise<Call> {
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
    const complaint = (await Promise.race([tunnel.complaint, sleep(NODES_LAST_WORD_MS, '', { ref: false })])).trim();
    if (complaint && !CLOSED_BY_TILLER.test(complaint))
      return { failure: { at: /connection refused/i.test(complaint) ? 'closed-port' : 'tunnel', cause: complaint } };
    const at = error instanceof Silence ? 'tiller' : 'connection';
    return { failure: { at, cause, code: codeOf(error), shookHands: Boolean(tls && client) } };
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
  const silence = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Silence(`no answer within ${limitMs / 1000} s`)), limitMs);
  });
  return Promise.race([work, silence]).finally(() => clearTimeout(timer));
}

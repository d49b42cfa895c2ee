// Talks to Tiller as the helm command does, and tells the tunnel's faults from those of TLS and of Tiller itself.
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkServerIdentity, connect as connectTls, type TLSSocket } from 'node:tls';
import { isForbidden } from '../../cluster/api-error.ts';
import { portForward, type Tunnel } from '../../cluster/port-forward.ts';
import { codeOf, messageOf, UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Tiller } from '../find.ts';
import { GrpcError, TillerClient } from '../grpc.ts';
import { type Checkup, type ClientTls, type Finding, nameOf } from './finding.ts';

export interface Probe {
  version?: string;
  findings: Finding[];
}

type Fault = Pick<Finding, 'id' | 'message' | 'remedy'>;

const STEP_LIMIT_MS = 5000;
// Tiller decodes every record for any listing.
const LISTING_LIMIT_MS = 15_000;
const NODES_LAST_WORD_MS = 1000;
const TLS_ERROR = /SSL|TLS|CERT|SIGNATURE|ISSUER/;
const CLOSED_BY_TILLER = /connection reset|broken pipe/i;
const SEE_THE_LOG = "Read Tiller's log, and restart its pod";

class Silence extends Error {}

export async function probeTiller(checkup: Checkup, tiller: Tiller, pod: KubeObject): Promise<Probe> {
  const { cluster, clientTls, masker } = checkup;
  const failed = (fault: Fault, version?: string): Probe => ({
    version,
    findings: [{ ...fault, severity: 'error', object: nameOf(pod) }],
  });
  const opening = new AbortController();
  const timer = setTimeout(() => opening.abort(), STEP_LIMIT_MS);
  let tunnel: Tunnel;
  try {
    tunnel = await portForward(cluster, pod, tiller.port, opening.signal);
  } catch (error) {
    if (!(error instanceof UserError) || isForbidden(error)) throw error;
    return failed(tunnelFault(pod, masker.text(error.message)));
  } finally {
    clearTimeout(timer);
  }
  let client: TillerClient | undefined;
  let version: string | undefined;
  try {
    client = new TillerClient(clientTls ? await within(STEP_LIMIT_MS, secure(tunnel, clientTls)) : tunnel);
    version = await within(STEP_LIMIT_MS, client.version());
    await within(LISTING_LIMIT_MS, client.listReleases(version));
    return { version, findings: [] };
  } catch (error) {
    const cause = masker.text(describe(error));
    if (version)
      return failed(
        {
          id: 'tiller-list-failed',
          message: `Tiller ${version} answers, but cannot list releases: ${cause}`,
          remedy: "Give Tiller's account access to its storage, and check that its pod reaches the API server",
        },
        version,
      );
    await Promise.race([tunnel.hungUp, sleep(NODES_LAST_WORD_MS, undefined, { ref: false })]);
    const complaint = masker.text(tunnel.failure.trim());
    if (/connection refused/i.test(complaint))
      return failed({
        id: 'tiller-not-answering',
        message: `the tunnel works, but nothing listens on port ${tiller.port} in the pod`,
        remedy: SEE_THE_LOG,
      });
    if (complaint && !CLOSED_BY_TILLER.test(complaint)) return failed(tunnelFault(pod, complaint));
    return failed(
      tlsFault(tiller, clientTls, error, cause) ?? {
        id: 'tiller-not-answering',
        message: `the tunnel works, but Tiller does not give its version: ${cause}`,
        remedy: SEE_THE_LOG,
      },
    );
  } finally {
    client?.close();
    tunnel.close();
  }
}

function tunnelFault(pod: KubeObject, cause: string): Fault {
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

function tlsFault(tiller: Tiller, tls: ClientTls | undefined, error: unknown, cause: string): Fault | undefined {
  const mismatch = (message: string, remedy: string): Fault => ({
    id: 'tiller-tls-mismatch',
    message: `${message}. The helm command only says "context deadline exceeded"`,
    remedy,
  });
  const clientFlags = "--tls-cert and --tls-key, with a valid certificate from the CA in Tiller's Secret";
  if (error instanceof GrpcError || error instanceof Silence) return undefined;
  if (!tls)
    return tiller.tls
      ? mismatch(
          'Tiller expects TLS, and hangs up on a plain connection',
          `Pass --tls${tiller.verifiesClients ? `, ${clientFlags}` : ''}`,
        )
      : undefined;
  const code = codeOf(error) ?? '';
  if (code === 'ERR_SSL_WRONG_VERSION_NUMBER' || (!tiller.tls && !TLS_ERROR.test(code)))
    return mismatch('Tiller does not use TLS, but the client does', 'Leave out the --tls flags');
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return mismatch(
      `Tiller's certificate is not for "${tls.hostname}": ${cause}`,
      'Pass one of its names as --tls-hostname',
    );
  if (TLS_ERROR.test(code) && !code.startsWith('ERR_SSL'))
    return mismatch(
      `Tiller's TLS certificate cannot be verified: ${cause}`,
      'Pass the CA that issued it as --tls-ca-cert, or renew it',
    );
  // Under TLS 1.3 a refused certificate shows only after the handshake, and the hang-up can overtake the alert.
  if (/ALERT/.test(code) || tiller.verifiesClients)
    return mismatch(
      `Tiller refuses ${tls.cert ? `the TLS client certificate ${tls.cert.source}` : 'a TLS client without a certificate'}`,
      `Pass ${clientFlags}`,
    );
  return TLS_ERROR.test(code) ? mismatch(`the TLS handshake fails: ${cause}`, 'Check the --tls flags') : undefined;
}

function secure(socket: Tunnel, { cert, key, ca, verify, hostname }: ClientTls): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const secured: TLSSocket = connectTls({
      socket,
      cert: cert?.text,
      key: key?.text,
      ca: ca?.text,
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

/** OpenSSL's errors carry a short `reason` beside their long message. */
function describe(error: unknown): string {
  return stringAt(error, 'reason') ?? messageOf(error);
}

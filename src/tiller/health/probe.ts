// Tells the tunnel's faults from those of TLS and of Tiller itself. The helm command reports them all as a timeout.
import { stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { nameOf } from '../../manifest/object.ts';
import type { Tiller } from '../find.ts';
import { type Call, type CallFailure, callTiller } from './call.ts';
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

/** Whether Tiller uses TLS at all is settled by trying the opposite, since its pod may be older than its settings. */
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

// Under TLS 1.3 a refusal comes only after the handshake, and the hang-up can overtake the alert.
function refusedClient(failure: CallFailure | undefined): boolean {
  return failure?.at === 'connection' && (failure.shookHands === true || /ALERT/.test(failure.code ?? ''));
}

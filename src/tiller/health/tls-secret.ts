// The Secret that holds Tiller's certificates.
import { SECRETS, SERVICES } from '../../cluster/resource.ts';
import { groupBy } from '../../core/collections.ts';
import { dig, listAt, objectAt, stringAt } from '../../core/json.ts';
import { displayName, type KubeObject } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { TILLER_LABELS, TILLER_SECRET, TILLER_SERVICE, type Tiller, tillerName } from '../find.ts';
import type { SecretKey, TlsFile } from '../settings.ts';
import { certificateFaults } from './certificates.ts';
import type { KeyPair, TillerFinding, TillerRepair, TillerScope } from './finding.ts';

type Needed = SecretKey & { file: TlsFile };

const FLAGS = { cert: '--tiller-tls-cert', key: '--tiller-tls-key', ca: '--tls-ca-cert' };

export async function checkTlsSecret(scope: TillerScope, tiller: Tiller): Promise<TillerFinding[]> {
  const bySecret = [...groupBy(neededFiles(scope, tiller), ({ secret }) => secret)];
  const findings: TillerFinding[] = [];
  const pair: KeyPair = {};
  for (const [name, keys] of bySecret) {
    const secret = await scope.snapshot.get(SECRETS, tiller.namespace, name);
    const held: KeyPair = {};
    for (const { file, key } of keys) {
      const text = Buffer.from(stringAt(secret, 'data', key) ?? '', 'base64').toString();
      if (text) held[file] = { source: key, text };
    }
    Object.assign(pair, held);
    const absent = keys.filter(({ file }) => !held[file]);
    if (absent.length > 0) findings.push(await missing(scope, tiller, { name, secret, held, absent }));
  }
  const remedy = `Issue new certificates, delete the Secret, run health --fix with ${Object.values(FLAGS).join(', ')}, and restart Tiller. Or migrate, which needs no Tiller`;
  const object = secretName(tiller, bySecret[0]?.[0] ?? '');
  // Only a warning: the CA in the Secret is for verifying clients, and they may verify Tiller against another CA.
  const faults = certificateFaults(pair).map((fault) =>
    fault.id === 'tiller-cert-wrong-chain' ? { ...fault, severity: 'warning' as const } : fault,
  );
  return [...findings, ...faults.map((fault) => ({ ...fault, object, remedy }))];
}

function neededFiles({ serverTls }: TillerScope, { tlsFiles, workload }: Tiller): Needed[] {
  const read = Object.entries(tlsFiles).flatMap(([file, source]) =>
    source ? { ...source, file: file as TlsFile } : [],
  );
  const mounts = listAt(podSpecOf(workload), 'volumes').some(
    (volume) =>
      stringAt(volume, 'secret', 'secretName') === TILLER_SECRET && dig(volume, 'secret', 'optional') !== true,
  );
  if (read.length > 0 || !mounts) return read;
  // Tiller's settings do not show which files it reads, but its pod cannot start without the Secret.
  const usual: [TlsFile, string][] = [
    ['cert', 'tls.crt'],
    ['key', 'tls.key'],
    ['ca', 'ca.crt'],
  ];
  return usual
    .filter(([file]) => file !== 'ca' || serverTls?.ca)
    .map(([file, key]) => ({ file, key, secret: TILLER_SECRET }));
}

interface Gap {
  name: string;
  secret: KubeObject | undefined;
  held: KeyPair;
  absent: Needed[];
}

function secretName({ namespace }: Tiller, name: string): string {
  return displayName({ ...SECRETS, namespace, name });
}

async function missing(scope: TillerScope, tiller: Tiller, gap: Gap): Promise<TillerFinding> {
  const { name, secret, held, absent } = gap;
  const message = secret
    ? `${tillerName(tiller)} needs ${absent.map(({ key }) => key).join(' and ')} from this Secret, and exits without`
    : `${tillerName(tiller)} mounts this Secret, which does not exist, so a new pod stays in ContainerCreating${await likelyCause(scope, tiller)}`;
  const finding = {
    id: 'tiller-secret-missing',
    severity: 'error',
    object: secretName(tiller, name),
    message,
  } as const;
  const given = scope.serverTls ?? {};
  if (absent.some(({ file }) => !given[file]))
    return { ...finding, remedy: `Run health --fix with ${absent.map(({ file }) => `${FLAGS[file]} FILE`).join(' ')}` };
  // What the Secret holds may be the only copy, so it is completed and never overwritten.
  const clash = certificateFaults({ ...given, ...held }).find(({ severity }) => severity === 'error');
  if (clash)
    return {
      ...finding,
      remedy: `The given files do not fit what it holds (${clash.message}). Delete the Secret, and run this again`,
    };
  return { ...finding, remedy: 'Run health --fix', repair: repairOf(tiller, gap, given) };
}

function repairOf(tiller: Tiller, { name, secret, absent }: Gap, given: KeyPair): TillerRepair {
  const added = absent.map(({ file, key }) => [key, Buffer.from(given[file]?.text ?? '').toString('base64')]);
  const data = { ...objectAt(secret, 'data'), ...Object.fromEntries(added) };
  const fresh = {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'Opaque',
    metadata: { name, namespace: tiller.namespace, labels: TILLER_LABELS },
  };
  const sources = absent.map(({ file, key }) => `${key} from ${given[file]?.source}`).join(', ');
  return {
    ...(secret ? { action: 'replace', live: secret } : { action: 'create' }),
    resource: SECRETS,
    object: { ...(secret ?? fresh), data },
    description: `${secret ? 'complete' : 'create'} ${secretName(tiller, name)} with ${sources}`,
  };
}

/** `helm init` makes the Deployment, the Service and the Secret in that order, and stops at the first that exists. */
async function likelyCause({ snapshot: { cluster } }: TillerScope, { namespace, workload }: Tiller): Promise<string> {
  const service = await cluster.get(SERVICES, namespace, TILLER_SERVICE);
  if (!service || (service.metadata.creationTimestamp ?? '') > (workload.metadata.creationTimestamp ?? '')) return '';
  return `. The likely cause is tiller-service-orphaned: Service/${TILLER_SERVICE} was left over from an earlier Tiller, so helm init stopped at it before it created the Secret`;
}

// Tillers for tests: their objects as `helm init` makes them, their certificates, and the program itself.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseManifest } from '../../src/manifest/parse.ts';
import { issueCertificate } from '../../src/tiller/local/issue-certificate.ts';
import { HELM2_FIXTURES } from './helm2.ts';
import { fileWith } from './lab.ts';
import { base64 } from './objects.ts';

export const realHelm2 = Boolean(process.env.TILLER_BIN && process.env.HELM2_BIN);
export const needsRealHelm2 = { skip: !realHelm2 && 'TILLER_BIN and HELM2_BIN are not set' };

export const standInScript = (name) => join(import.meta.dirname, `stand-in-${name}.ts`);
export const standIn = (name) =>
  fileWith(`#!/bin/sh\nexec "${process.execPath}" "${standInScript(name)}" "$@"\n`, name);
export const tillerProgram = () => (realHelm2 ? process.env.TILLER_BIN : standIn('tiller'));

const daysFromNow = (days) => new Date(Date.now() + days * 86_400_000);

/** A CA, Tiller's certificate and a client's, with the flags that name them. */
export async function newCertificates({ daysLeft = 365 } = {}) {
  const ca = await issueCertificate('Test CA', { from: daysFromNow(-400), to: daysFromNow(3650) });
  const issue = (name) => issueCertificate(name, { from: daysFromNow(-400), to: daysFromNow(daysLeft) }, ca);
  const [server, client] = [await issue('tiller'), await issue('helm')];
  const files = {
    ca: fileWith(ca.cert, 'ca.crt'),
    cert: fileWith(server.cert, 'tiller.crt'),
    key: fileWith(server.key, 'tiller.key'),
  };
  return {
    ca,
    server,
    files,
    data: { 'ca.crt': base64(ca.cert), 'tls.crt': base64(server.cert), 'tls.key': base64(server.key) },
    serverFlags: ['--tiller-tls-cert', files.cert, '--tiller-tls-key', files.key, '--tls-ca-cert', files.ca],
    clientFlags: [
      '--tls',
      '--tls-cert',
      fileWith(client.cert, 'helm.crt'),
      '--tls-key',
      fileWith(client.key, 'helm.key'),
    ],
  };
}

/** What `helm init --service-account tiller` makes in the scene's namespace; with `certificates`, under `--tiller-tls-verify`. */
export function initObjects({ namespace }, { certificates, container = {} } = {}) {
  const text = readFileSync(
    join(HELM2_FIXTURES, 'init', certificates ? 'init-tls-verify.yaml' : 'init-plain.yaml'),
    'utf8',
  );
  const [deployment, service, secret] = parseManifest(text.replaceAll('kube-system', namespace), 'helm init');
  const pod = Object.assign(deployment.spec.template.spec, { serviceAccountName: 'tiller' });
  Object.assign(pod.containers[0], container);
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'tiller' } };
  const binding = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: `tiller-${namespace}` },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', name: 'tiller', namespace }],
  };
  return {
    account,
    binding,
    ...(certificates && { secret: { ...secret, data: certificates.data } }),
    service,
    deployment,
  };
}

export async function createAll(scene, objects) {
  for (const object of Object.values(objects)) if (object) await scene.create(object);
}

/** Runs `health` on the Tiller of the scene's namespace. Adds `ids`, sorted, and `finding(id)`. */
export async function health(scene, args = [], options = {}) {
  const env = { HELM2_BIN: '', ...options.env };
  const result = await scene.runJson(['health', '--tiller-namespace', scene.namespace, ...args], { env });
  const { findings } = result.json;
  return {
    ...result,
    ids: findings.map(({ id }) => id).sort(),
    finding: (id) => findings.find((finding) => finding.id === id),
  };
}

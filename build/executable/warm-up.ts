// Makes the code cache, by running one check against canned answers on loopback. It holds bytecode, and no data.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { privateFolder } from '../../src/core/private-folder.ts';
import { runProgram } from '../../src/core/program.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { issueCertificate } from '../../src/tiller/local/issue-certificate.ts';
import { sandboxEnvironment } from '../sandbox.ts';

const DAY_MS = 86_400_000;
const release = { name: 'web', namespace: 'default' };

function deployment(image: string, defaults = {}) {
  const containers = [{ name: 'app', image, args: ['a\nb', ': '], resources: { limits: { cpu: 1 } }, ...defaults }];
  const spec = { template: { spec: { containers, volumes: [{ name: 'scratch', emptyDir: {} }] } } };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec };
}

function answerTo(url: string): object {
  if (url.includes('/deployments/'))
    return withMarks(deployment('web:2', { imagePullPolicy: 'IfNotPresent' }), release);
  if (url.includes('/secrets?labelSelector=owner')) {
    const record = { ...release, version: 1, info: { status: 'deployed' }, manifest: stringify(deployment('web:1')) };
    return { kind: 'List', items: [encodeHelm3Record(record, 'Secret')] };
  }
  if (url !== '/apis') return { kind: 'List', items: [] };
  const resources = [{ resource: 'deployments', responseKind: { kind: 'Deployment' }, scope: 'Namespaced' }];
  return { items: [{ metadata: { name: 'apps' }, versions: [{ version: 'v1', resources }] }] };
}

export async function writeCodeCache(bundle: string, file: string): Promise<void> {
  const validity = { from: new Date(Date.now() - DAY_MS), to: new Date(Date.now() + DAY_MS) };
  const ca = await issueCertificate('warm-up CA', validity);
  const { cert, key } = await issueCertificate('warm-up', validity, ca);
  const server = createSecureServer({ cert, key }, ({ url }, response) => response.end(JSON.stringify(answerTo(url))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const home = privateFolder();
  try {
    const cluster = {
      server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
      'certificate-authority-data': Buffer.from(ca.cert).toString('base64'),
    };
    const kubeconfig = join(home.path, 'kubeconfig');
    writeFileSync(
      kubeconfig,
      stringify({
        'current-context': 'only',
        contexts: [{ name: 'only', context: { cluster: 'only', user: 'only' } }],
        clusters: [{ name: 'only', cluster }],
        users: [{ name: 'only', user: { token: 'none' } }],
      }),
    );
    // Other V8 flags than the executable's would make the cache useless to it.
    const env = { ...sandboxEnvironment(home.path, kubeconfig), NODE_OPTIONS: undefined };
    const args = [join(import.meta.dirname, 'record.ts'), bundle, file, 'diff', release.name, '-n', release.namespace];
    const { code, stdout, stderr } = await runProgram(process.execPath, args, { env });
    if (code !== 1)
      throw new Error(`the warm-up should have found drift, but exited with ${code}:\n${stdout}${stderr}`);
  } finally {
    server.close();
    await home.remove();
  }
}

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

// Enough to be read by a list. The server adds a default to each, so that the schema is read too.
const widgets = (defaults = {}) =>
  ['a', 'b', 'c', 'd'].map((name) => ({
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { name, namespace: release.namespace, labels: { app: 'web' } },
    spec: { parts: [{ name }], ...defaults },
  }));

function served(name: string, resource: string, kind: string) {
  const resources = [{ resource, responseKind: { kind }, scope: 'Namespaced' }];
  return { metadata: { name }, versions: [{ version: 'v1', resources }] };
}

function answerTo(url: string): object {
  if (url.includes('/widgets?'))
    return { kind: 'List', items: widgets({ size: 1 }).map((widget) => withMarks(widget, release)) };
  if (url.includes('/customresourcedefinitions/')) {
    const openAPIV3Schema = {
      properties: { spec: { properties: { parts: { type: 'array' }, size: { default: 1 } } } },
    };
    return {
      metadata: { name: 'widgets.example.com' },
      spec: { versions: [{ name: 'v1', schema: { openAPIV3Schema } }] },
    };
  }
  if (url.includes('/deployments/'))
    return withMarks(deployment('web:2', { imagePullPolicy: 'IfNotPresent' }), release);
  if (url.includes('/secrets?labelSelector=owner')) {
    const manifest = [deployment('web:1'), ...widgets()].map((object) => stringify(object)).join('---\n');
    const record = { ...release, version: 1, info: { status: 'deployed' }, manifest };
    return { kind: 'List', items: [encodeHelm3Record(record, 'Secret')] };
  }
  if (url !== '/apis') return { kind: 'List', items: [] };
  return { items: [served('apps', 'deployments', 'Deployment'), served('example.com', 'widgets', 'Widget')] };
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

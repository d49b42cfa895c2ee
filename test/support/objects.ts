// Small, valid objects for tests. Each takes the parts that the test is about.
import { randomBytes } from 'node:crypto';

export const base64 = (text) => Buffer.from(text).toString('base64');

export const configMap = (name = 'settings', data = { colour: 'blue' }, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const secret = (name = 'login', stringData = { password: 'correct-horse-1' }, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, ...metadata },
  stringData,
});

export const service = (name = 'web', spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ port: 80 }], ...spec },
});

export const podTemplate = (name, { container = {}, pod = {} } = {}) => ({
  metadata: { labels: { app: name } },
  spec: { containers: [{ name: 'app', image: 'shop/web:1', ...container }], ...pod },
});

export const deployment = ({ name = 'web', spec = {}, metadata = {}, kind = 'Deployment', ...parts } = {}) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name, ...metadata },
  spec: { selector: { matchLabels: { app: name } }, template: podTemplate(name, parts), ...spec },
});

export const job = ({ name = 'task', spec = {}, metadata = {}, container = {}, pod = {} } = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, ...metadata },
  spec: { template: podTemplate(name, { container, pod: { restartPolicy: 'Never', ...pod } }), ...spec },
});

/** A CRD in a group of its own, and a maker of its resources. */
export function customKind(
  specSchema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  kind = 'Widget',
) {
  const group = `g${randomBytes(4).toString('hex')}.example.com`;
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: specSchema } } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
  const make = (spec = {}, metadata = {}) => ({
    apiVersion: `${group}/v1`,
    kind,
    metadata: { name: 'one', ...metadata },
    spec,
  });
  return { crd, make, group };
}

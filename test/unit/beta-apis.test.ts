// The stored forms are what Kubernetes 1.21 gave.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { formatPath } from '../../src/manifest/field-path.ts';

const of = (apiVersion, kind, fields) => ({ apiVersion, kind, metadata: { name: 'web' }, ...fields });
const ingress = (apiVersion) => (path) =>
  of(apiVersion, 'Ingress', { spec: { rules: [{ http: { paths: [{ path: '/', ...path }] } }] } });
const webhook = (fields, version = 'v1beta1') =>
  of(`admissionregistration.k8s.io/${version}`, 'ValidatingWebhookConfiguration', {
    webhooks: [{ name: 'a', ...fields }],
  });
const crd = (spec) =>
  of('apiextensions.k8s.io/v1beta1', 'CustomResourceDefinition', { spec: { version: 'v1', ...spec } });
const autoscaler = (spec) => of('autoscaling/v2beta1', 'HorizontalPodAutoscaler', { spec });
const policy = (spec) => of('policy/v1beta1', 'PodSecurityPolicy', { spec });
const paths = (from, to, live = 'second') => findChanges(from, to, live).map(({ path }) => formatPath(path));

test('what the server fills in or drops in a beta API is no difference', () => {
  const lenient = { failurePolicy: 'Ignore', matchPolicy: 'Exact', timeoutSeconds: 30, sideEffects: 'Unknown' };
  for (const [make, written, stored] of [
    [ingress('extensions/v1beta1'), {}, { pathType: 'ImplementationSpecific' }],
    [ingress('networking.k8s.io/v1beta1'), {}, { pathType: 'ImplementationSpecific' }],
    [webhook, {}, { ...lenient, admissionReviewVersions: ['v1beta1'] }],
    [crd, {}, { preserveUnknownFields: true, versions: [{ name: 'v1', served: true, storage: true }] }],
    [autoscaler, {}, { metrics: [{ type: 'Resource', resource: { name: 'cpu', targetAverageUtilization: 80 } }] }],
    [policy, { privileged: false, hostNetwork: false }, { allowPrivilegeEscalation: true }],
  ])
    assert.deepEqual(paths(make(written), make(stored)), []);
});

test('any other value is one, also the default of the stable API', () => {
  for (const [make, written, field, value] of [
    [webhook, {}, 'failurePolicy', 'Fail'],
    [crd, { preserveUnknownFields: false }, 'preserveUnknownFields', true],
    [policy, { privileged: false }, 'privileged', true],
    [policy, {}, 'allowPrivilegeEscalation', false],
  ])
    assert.match(paths(make(written), make({ [field]: value })).join(), new RegExp(`\\.${field}$`));
});

test('each manifest has the defaults of its own version', () => {
  const toStable = (failurePolicy) => paths(webhook({ failurePolicy }), webhook({}, 'v1'), 'neither');
  assert.deepEqual(['Fail', 'Ignore'].map(toStable), [[], ['webhooks[name=a].failurePolicy']]);
});

// Which changes Kubernetes refuses in an update.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { findImmutable } from '../../src/risk/immutable.ts';
import { named } from '../support/delete.ts';

const spec = (fields) => ({ spec: fields });
const onNode = (key, value) =>
  spec({
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: [value] }] }] },
    },
  });
const suspended = (pod) => spec({ suspend: true, template: { spec: pod } });
const families = (...ipFamilies) => spec({ clusterIP: '10.0.0.1', ipFamilies });
const claimed = (name) => spec({ spec: { devices: { requests: [{ name }] } } });

for (const [kind, from, to, isRefused] of [
  ['v1 ResourceQuota', spec({ scopes: ['BestEffort'] }), spec({ scopes: ['NotBestEffort'] }), true],
  [
    'v1 ResourceQuota',
    spec({ scopes: ['BestEffort', 'Terminating'] }),
    spec({ scopes: ['Terminating', 'BestEffort'] }),
    false,
  ],
  ['discovery.k8s.io/v1 EndpointSlice', { addressType: 'IPv4' }, { addressType: 'IPv6' }, true],
  ['storage.k8s.io/v1 VolumeAttributesClass', { parameters: { iops: '1' } }, { parameters: { iops: '2' } }, true],
  ['resource.k8s.io/v1 ResourceClaimTemplate', claimed('a'), claimed('b'), true],
  ['v1 PersistentVolume', spec({ iscsi: { lun: 1 } }), spec({ iscsi: { lun: 2 } }), true],
  [
    'v1 PersistentVolume',
    spec({ csi: { driver: 'a' } }),
    spec({ csi: { driver: 'a', controllerExpandSecretRef: { name: 'a' } } }),
    false,
  ],
  ['v1 PersistentVolume', onNode('zone', 'a'), onNode('zone', 'b'), true],
  ['v1 PersistentVolume', spec({}), onNode('zone', 'a'), false],
  ['v1 PersistentVolume', onNode('beta.kubernetes.io/os', 'linux'), onNode('kubernetes.io/os', 'linux'), false],
  ['v1 Service', families('IPv4'), families('IPv6'), true],
  ['v1 Service', families('IPv4'), families('IPv4', 'IPv6'), false],
  ['v1 Service', spec({ healthCheckNodePort: 30001 }), spec({ healthCheckNodePort: 30002 }), true],
  ['v1 Service', spec({}), spec({ healthCheckNodePort: 30002 }), false],
  ['batch/v1 Job', spec({ backoffLimitPerIndex: 1 }), spec({ backoffLimitPerIndex: 2 }), true],
  ['batch/v1 Job', suspended({ hostname: 'a' }), suspended({ hostname: 'b' }), true],
  ['batch/v1 Job', suspended({ nodeSelector: { a: '1' } }), suspended({ nodeSelector: { a: '2' } }), false],
]) {
  test(`${kind} ${isRefused ? 'may not' : 'may'} go from ${JSON.stringify(from)} to ${JSON.stringify(to)}`, () => {
    const [live, next] = [from, to].map((fields) => named(...kind.split(' '), 'a', fields));
    assert.equal(findImmutable(findChanges(live, next, 'neither'), live).length > 0, isRefused);
  });
}

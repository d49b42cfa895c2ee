// What `assess` makes of the dry run of a workload's Pod, and of the values that only a Pod is refused for.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { ApiError } from '../../src/cluster/api-error.ts';
import { samplePodOf } from '../../src/manifest/sample-pod.ts';
import { assess } from '../../src/risk/assess.ts';
import { findRefusedPods } from '../../src/risk/needs/refused-pods.ts';
import { toRiskResult } from '../../src/risk/risk.ts';
import { rulingOn } from '../../src/risk/rulings.ts';
import { trySample } from '../../src/run/try-sample.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { account, named, statefulSet } from '../support/delete.ts';
import { deployment, job, podTemplate } from '../support/objects.ts';
import { hookOf, liveOf, ownLive, placed, RELEASE } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const running = (object) => ({ ...ownLive(object), status: { replicas: 1 } });
const creates = (object) => ({ action: 'create', object: placed(object), after: placed(object) });
const updates = (from, to) => ({ action: 'update', object: placed(to), before: running(from), after: running(to) });
const deletes = (object) => ({ action: 'delete', object: placed(object), before: running(object) });
const runs = (object) => ({ ...creates(object), hook: hookOf(object, 'pre-upgrade', []).hook });

const db = (container, pod) => statefulSet({ template: podTemplate('db', { container, pod }) });
const NEW = { image: 'other/db:2' };
const newDb = updates(db(), db(NEW));
const newWeb = (spec) => updates(deployment({ spec }), deployment({ spec, container: NEW }));
const AS_OPERATOR = { serviceAccountName: 'operator' };
const admission = (kind, fields) => {
  const object = named('admissionregistration.k8s.io/v1', kind, 'rule', fields);
  return { ...object, metadata: { name: 'rule' } };
};
const policy = (expression) => admission('ValidatingAdmissionPolicy', { spec: { validations: [{ expression }] } });
const dropsPolicy = { action: 'delete', object: policy(''), before: policy('') };

const ADMITTED = { outcome: 'admitted' };
const DENIED = { outcome: 'denied', reason: "ValidatingAdmissionPolicy 'rule' with binding 'b' denied request: no" };
const always = (answer) => () => answer;
const ifNew = (answer) => (pod) => (pod.spec.containers[0].image === NEW.image ? answer : ADMITTED);
const forbidden = (reason) => always({ outcome: 'forbidden', reason });
const FULL = forbidden('exceeded quota: team, requested: pods=1');
const needsAccount = (otherwise) => (pod) =>
  pod.spec.serviceAccountName ? { outcome: 'forbidden', reason: 'serviceaccount "operator" not found' } : otherwise;

/** A title, the effects, the server (absent for a preview), the ruling and message, and other live objects. */
const ROWS = [
  ['a StatefulSet', [newDb], ifNew(DENIED), /^refused its old pods would stop.*denied request/],
  ['a Deployment that is recreated', [newWeb({ strategy: { type: 'Recreate' } })], ifNew(DENIED), /^refused/],
  ['a rolling Deployment', [newWeb()], ifNew(DENIED), /^warning the API server would refuse/],
  ['a new workload', [creates(deployment())], always(DENIED), /^refused the API server/],
  ['a hook', [runs(job())], always(DENIED), /^refused/],
  ['no replicas', [creates(deployment({ spec: { replicas: 0 } }))], assert.fail],
  ['no new template', [updates(db(), db())], assert.fail],
  ['we may not create pods', [newDb], always({ outcome: 'unknown' })],
  ['a webhook is down', [newDb], always({ outcome: 'unanswered', reason: 'x' }), /^warning .*unreachable/],
  ['the running pods are refused too', [newDb], always(DENIED), /^warning .*in the same way/],
  ["a neighbour's are", [runs(job())], always(DENIED), /^warning .*in the same way/, [running(db())]],
  ['by a policy for people', [newDb], always(DENIED), undefined, [policy('request.userInfo')]],
  ['which a first install meets', [creates(db())], always(DENIED), /^warning .*who/, [policy('request.userInfo')]],
  ['the plan deletes the policy', [newDb, dropsPolicy], ifNew(DENIED)],
  ['but only after the hook', [runs(job()), dropsPolicy], always(DENIED), /^refused/],
  ['the plan brings the account', [creates(account()), creates(db({}, AS_OPERATOR))], needsAccount(ADMITTED)],
  ['and a policy objects', [creates(account()), creates(db({}, AS_OPERATOR))], needsAccount(DENIED), /^refused/],
  ['nothing brings the account', [updates(db(), db({}, AS_OPERATOR))], needsAccount(ADMITTED), /^refused.*not found/],
  ['the old pods free the quota', [newDb], FULL],
  ['a deleted workload does', [creates(deployment()), deletes(db())], FULL],
  ['a rolling update has no room', [newWeb({ replicas: 2 })], FULL, /^warning .*exceeded quota/],
  ['unless it may lose a pod', [newWeb({ replicas: 4 })], FULL],
  ['a newline after the image', [updates(db(), db({ image: 'db:2\n' }))], undefined, /^refused.*whitespace/],
  ['which a webhook trims', [updates(db(), db({ image: 'db:2\n' }))], always(ADMITTED)],
  [
    "a value in a StatefulSet's pods",
    [updates(db(), db({ imagePullPolicy: 'always' }))],
    undefined,
    /^refused.*Always/,
  ],
  ['a name of 53 characters', [creates({ ...db(), metadata: { name: 'a'.repeat(53) } })], undefined, /^refused.*52/],
  ['a name of 52', [creates({ ...db(), metadata: { name: 'a'.repeat(52) } })], undefined],
];

describe('pods that the server would refuse', () => {
  for (const [title, effects, server, expected, objects = []] of ROWS)
    test(title, () => {
      const audience = { command: 'install', namespace: RELEASE.namespace, masker: new Masker() };
      const lines = assess(effects, { ...surroundingsOf({ objects }), trySample: server }, [findRefusedPods]).map(
        (risk) => `${rulingOn(risk, { command: 'install', flags: [] })} ${toRiskResult(risk, audience).message}`,
      );
      assert.equal(lines.length, expected ? 1 : 0, lines.join('\n'));
      if (expected) assert.match(lines[0], expected);
    });
});

test("a StatefulSet's Pod has its name, owner and claims", () => {
  const { metadata, spec } = samplePodOf(liveOf(db()));
  assert.deepEqual([metadata.name, spec.hostname, metadata.ownerReferences[0].kind], ['db-0', 'db-0', 'StatefulSet']);
  assert.deepEqual(spec.volumes, [{ name: 'data', persistentVolumeClaim: { claimName: 'data-db-0' } }]);
});

describe("the server's answer", () => {
  for (const [status, reason, message, outcome] of [
    [409, 'AlreadyExists', 'pods "db-0" already exists', 'admitted'],
    [403, 'Forbidden', 'pods is forbidden: User "ci" cannot create resource "pods"', 'unknown'],
    [403, 'Forbidden', 'pods "db-0" is forbidden: anything else', 'forbidden'],
    [400, '', 'admission webhook "a" denied the request: no', 'denied'],
    [422, 'Invalid', 'Pod "db-0" is invalid: spec.hostname', 'invalid'],
    [500, 'InternalError', 'Internal error occurred: failed calling webhook "a"', 'unanswered'],
    [503, 'ServiceUnavailable', 'try again', 'unknown'],
  ])
    test(message, async () => {
      const create = () => Promise.reject(new ApiError(status, { kind: 'Status', reason, message }, ''));
      const answer = await trySample({ cluster: { create }, masker: new Masker() }, samplePodOf(placed(db())));
      assert.equal(answer.outcome, outcome);
    });
});

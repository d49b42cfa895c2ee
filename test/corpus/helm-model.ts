// npm run helm-model: every situation, TEST_ROUNDS times, under Helm 3, Helm 4 and each program of TEST_HELMS.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { agreementOf, prepareCluster } from '../support/helm-agreement.ts';
import { SITUATIONS } from '../support/helm-situations.ts';
import { everyHelm, ownControlPlane } from '../support/lab.ts';

const ROUNDS = Number(process.env.TEST_ROUNDS ?? 3);
const cluster = await prepareCluster(await ownControlPlane({ controllerManager: undefined }));

for (const helm of everyHelm) {
  test(helm, async (t) => {
    const { wrong, summary } = await agreementOf(cluster, helm, Object.keys(SITUATIONS), ROUNDS);
    t.diagnostic(summary);
    for (const fault of wrong) t.diagnostic(fault);
    assert.equal(wrong.length, 0);
  });
}

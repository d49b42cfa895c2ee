// How each command meets a hazard on a MemoryCluster, and the ways in which it may rightly end.
import assert from 'node:assert/strict';
import { findChanges } from '../../src/compare/changes.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { identityOf } from '../../src/manifest/object.ts';
import { hasFlag } from '../../src/risk/consent.ts';
import { messageOf, recordOf } from './helm2.ts';
import { HOME, MemoryCluster, placed } from './memory-cluster.ts';
import { runCommand } from './memory-commands.ts';
import { MemoryHelm, revisionOf } from './memory-helm.ts';

export const APP = { name: 'app', namespace: HOME };

const identities = (objects) => new Set(objects.map(placed).map(identityOf));

function deployed(cluster, { from }) {
  const helm = new MemoryHelm(cluster);
  helm.deploy(revisionOf(from), 'install');
}

/** Each sets a release up whose live objects are `from`, so that the command would take it `to`. It gives the input. */
const SET_UPS = {
  preview: (cluster, hazard) => deployed(cluster, hazard) ?? hazard.to,
  install: (cluster, hazard) => deployed(cluster, hazard) ?? hazard.to,
  rollback(cluster, { from, to }) {
    const helm = new MemoryHelm(cluster);
    helm.record(revisionOf(to, { status: 'superseded' }));
    helm.deploy(revisionOf(from, { version: 2 }), 'upgrade');
  },
  /** What differs was edited by hand, and what is extra was left by a failed upgrade. */
  revert(cluster, { from, to }) {
    const helm = new MemoryHelm(cluster);
    helm.record(revisionOf(to));
    const extra = from.filter((object) => identities([object]).isDisjointFrom(identities(to)));
    if (extra.length > 0) helm.record(revisionOf([...to, ...extra], { version: 2, status: 'failed' }));
    for (const object of from) cluster.put(withMarks(object, APP));
  },
  restore(cluster, hazard) {
    deployed(cluster, hazard);
    // Once the hazard has been prepared.
    return () => {
      const saved = hazard.to.map((written) => {
        const live = cluster.get(written);
        const object = cluster.asStored(withMarks(written, APP));
        const paths = live ? findChanges(object, live, 'second').map(({ path }) => path) : [];
        return { object, write: { release: APP, action: live ? 'patch' : 'delete', paths } };
      });
      return { items: saved.map(({ object }) => object), writes: saved.map(({ write }) => write) };
    };
  },
  delete: deployed,
  migrate(cluster, { from }) {
    cluster.put(recordOf(messageOf({ namespace: HOME, objects: from })));
    for (const object of from) cluster.put(object);
  },
  health() {},
};

export const COMMANDS = Object.keys(SET_UPS);

/** Runs the command on a fresh cluster. `isHarmed` says whether the hazard then came true. */
async function meet(hazard, command, flags) {
  const cluster = new MemoryCluster();
  for (const object of hazard.given ?? []) cluster.put(object);
  const input = SET_UPS[command](cluster, hazard);
  hazard.prepare?.(cluster);
  assert.ok(!hazard.isHarmed(cluster), 'the harm is done before the run');
  const before = new Map(cluster.objects);
  const all = [...flags, ...(hazard.flags ?? [])];
  const result = await runCommand(cluster, command, typeof input === 'function' ? input() : input, all);
  const summary = (result.attention ?? []).map(({ id, object, message, remedy = '' }) => {
    return `${id}: ${object?.kind}/${object?.name}: ${message}; ${remedy}`;
  });
  const said = [...summary, ...result.objections, ...result.logged].join('\n');
  assertAdvisesOwnFlags(command, said);
  if (hazard.secret)
    assert.ok(!JSON.stringify({ ...result, backups: [] }).includes(hazard.secret), 'a secret is shown');
  const isUntouched =
    before.size === cluster.objects.size && [...before].every(([key, was]) => cluster.objects.get(key) === was);
  return { ...result, summary, said, isUntouched, isHarmed: Boolean(hazard.isHarmed(cluster)) };
}

function assertAdvisesOwnFlags(command, said) {
  for (const [, words, flag] of said.matchAll(/(pass|run install with) (--[\w-]+)/g))
    assert.ok(flag === '--yes' || hasFlag(words === 'pass' ? command : 'install', flag), `${command} advises ${flag}`);
}

const yes = (command) => (/^(rollback|revert|restore|health|delete)$/.test(command) ? ['--yes'] : []);

function assertSaid(lines, { says }, { said }) {
  assert.ok(
    lines.some((line) => says.test(line)),
    `${says} is not in:\n${said}`,
  );
}

/** `more` changes the hazard for this one cell. */
const cell = (title, check) => ({
  title,
  check,
  with(more) {
    return { title, check: (hazard, command) => check({ ...hazard, ...more }, command) };
  },
});

export const impossible = (reason) => ({ reason });

/** The preview's summary has it under this id. */
export const listed = (id) =>
  cell(`lists it as ${id}`, async (hazard, command) => {
    const run = await meet(hazard, command, []);
    assertSaid(
      run.summary.filter((line) => line.startsWith(`${id}:`)),
      hazard,
      run,
    );
    assert.ok(run.isUntouched);
  });

/** Nothing is written, in a dry run or a real one. With the flag, if there is one, the harm is done. */
export const refused = (flag, { isAdvised = true } = {}) =>
  cell(`refuses${flag ? ` without ${flag}` : ''}`, async (hazard, command) => {
    for (const flags of [['--dry-run'], yes(command)]) {
      const run = await meet(hazard, command, flags);
      assertSaid(run.objections, hazard, run);
      assert.ok(!run.isHarmed && (run.isUntouched || hazard.writesTheRest), run.said);
      if (flag) assert.equal(run.said.includes(flag), isAdvised, run.said);
    }
    if (!flag) return;
    const forced = await meet(hazard, command, [...yes(command), flag]);
    assert.ok(forced.isHarmed, forced.said);
  });

/** It goes on, and names the harm. */
export const warned = cell('warns', async (hazard, command) => {
  const run = await meet(hazard, command, yes(command));
  assertSaid(run.logged, hazard, run);
  assert.ok(run.isHarmed, run.said);
});

/** It goes on, once what it erases is in a backup. */
export const saved = cell('saves it first', async (hazard, command) => {
  const run = await meet(hazard, command, yes(command));
  assertSaid(run.logged, hazard, run);
  assert.ok(run.isHarmed, run.said);
  assert.ok(run.backups.join().includes(hazard.saves), `${hazard.saves} is not saved`);
});

/** Without a terminal it needs `--yes`. */
export const asks = cell('needs --yes', async (hazard, command) => {
  const run = await meet(hazard, command, []);
  assertSaid(run.logged, hazard, run);
  assert.ok(run.isUntouched && run.said.includes('pass --yes'), run.said);
  assert.ok((await meet(hazard, command, ['--yes'])).isHarmed);
});

/** It passes over the object, whatever it is allowed to lose. */
export const spared = cell('passes over it', async (hazard, command) => {
  const run = await meet(hazard, command, [...yes(command), '--allow-data-loss']);
  assert.deepEqual(run.objections, []);
  assert.ok(!run.isHarmed, run.said);
});

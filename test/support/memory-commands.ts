// Each command's own entry function on a MemoryCluster, with no terminal. `flags` are spelled as on the command line.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { after } from 'node:test';
import { parseIgnoreRule } from '../../src/compare/ignore.ts';
import { isUserError, orUserError } from '../../src/core/errors.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { silentLog } from '../../src/core/log.ts';
import { privateFolder } from '../../src/core/private-folder.ts';
import { previewUpgrade } from '../../src/declared/live-release.ts';
import { DeleteRun } from '../../src/delete/releases.ts';
import { HealthCheck } from '../../src/health/check.ts';
import { applyRepairs, plannedRepairs } from '../../src/health/repair.ts';
import { Installation } from '../../src/install/install.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { restoreBackup, revertReleases } from '../../src/revert/revert.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { planMigrationBeforeUpgrade } from '../../src/tiller/migration/before-upgrade.ts';
import { Migration } from '../../src/tiller/migration/migrate.ts';
import { HOME, SERVER } from './memory-cluster.ts';
import { MemoryHelm } from './memory-helm.ts';
import { assertFits } from './schemas.ts';

const RELEASE = { name: 'app', namespace: HOME, tillerNamespace: HOME };
const folder = privateFolder();
after(() => folder.remove());
process.env.XDG_STATE_HOME = folder.path;

function deployRequest(options, objects) {
  const { takeOwnership, timeoutMs } = options;
  const chart = { reference: 'app', args: [], objects, noHooks: !options.runHooks };
  return { ...options, ...RELEASE, chart, apply: { takeOwnership, timeoutMs }, awaitReadiness: false };
}

/** The texts of a result that say what is refused or left. */
const objections = ({ problems = [], stays = [], errors = [], error }) =>
  [...problems, ...stays]
    .map(({ object, message, remedy = '' }) => `${object?.kind}/${object?.name}: ${message}; ${remedy}`)
    .concat(errors, error ?? []);

function fitting(name, result) {
  assertFits(name, JSON.parse(stringifyJson(result)));
  return result;
}

const ENTRIES = {
  async preview(context, options, chart) {
    const { attention } = (await previewUpgrade(context, deployRequest(options, chart))).upgrade;
    return { attention };
  },
  install: async (context, options, chart) =>
    fitting('install', await new Installation(context, deployRequest(options, chart)).run()),
  rollback: async (context, options) =>
    fitting('install', await new Installation(context, { ...deployRequest(options), rollback: { revision: 1 } }).run()),
  revert: async (context, options) => fitting('revert', await revertReleases(context, RELEASE, options)).releases[0],
  async restore(context, options, { items, writes }) {
    const tillerless = { format: 'revert-backup/v2', server: SERVER, writes };
    const file = folder.write(`${randomUUID()}.json`, JSON.stringify({ items, tillerless }));
    return fitting('revert', await restoreBackup(context, file, options)).releases[0];
  },
  delete: async (context, options) =>
    fitting('delete', await new DeleteRun(context, options).run([RELEASE.name])).releases[0],
  async migrate(context, options) {
    const migration = new Migration(context, options);
    await migration.run(RELEASE);
    return fitting('migrate', migration.result);
  },
  async health(context, options) {
    const health = await new HealthCheck({ snapshot: context.snapshot, tillerNamespace: HOME, probe: false }).run();
    const result = await orUserError(applyRepairs(context, plannedRepairs(health), options));
    return isUserError(result) ? { error: result.message } : { errors: result.failures };
  },
};

/** Gives the command's own result, with `objections`, all that was `logged`, and the text of its `backups`. */
export async function runCommand(cluster, command, input, flags = []) {
  const valuesOf = (flag) => flags.filter((given) => given.startsWith(`${flag} `)).map((given) => given.split(' ')[1]);
  const options = {
    timeoutMs: 1000,
    yes: flags.includes('--yes'),
    dryRun: flags.includes('--dry-run'),
    allowDataLoss: flags.includes('--allow-data-loss'),
    takeOwnership: flags.includes('--take-ownership'),
    skipChecks: flags.includes('--skip-checks'),
    runHooks: !flags.includes('--no-hooks'),
    cleanup: flags.includes('--cleanup'),
    removeTiller: flags.includes('--remove-tiller'),
    recreate: valuesOf('--recreate'),
    selection: { only: valuesOf('--only').flatMap(parseIgnoreRule), by: [] },
    optIns: flags.flatMap((flag) => /^--delete-(.*)/.exec(flag)?.[1] ?? []),
    sweeps: [],
    keepHistory: false,
    wait: false,
    tillerNamespace: HOME,
  };
  const [logged, backups] = [[], []];
  const masker = new Masker();
  const note = (line) => logged.push(line);
  const snapshot = new Snapshot(cluster.connect(), masker, { ...silentLog, warn: note, info: note });
  const context = {
    snapshot,
    helm: new MemoryHelm(cluster),
    policy: { masker, ignore: [], trustedManagers: [], strict: false },
    user: { canAsk: false, onBackup: (path) => backups.push(readFileSync(path, 'utf8')) },
    show() {},
    planMigration: (release, upgrade) => planMigrationBeforeUpgrade(snapshot, release, upgrade),
  };
  const result = await ENTRIES[command](context, options, input);
  return { ...result, objections: objections(result), logged, backups };
}

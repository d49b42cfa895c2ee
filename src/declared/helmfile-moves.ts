// helmfile forgets a release whose context, namespace or name changes: it installs an empty one, and the old one keeps the data.
import { readFileSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { unless } from '../cluster/api-error.ts';
import { CLAIMS } from '../cluster/resource.ts';
import { SUMMARY_IDS } from '../compare/result.ts';
import { indexBy, once } from '../core/collections.ts';
import { ifPossible, isUserError, orUserError } from '../core/errors.ts';
import { type JsonObject, stringAt, stringifyJson } from '../core/json.ts';
import { claimPrefixesOf } from '../manifest/kinds.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { identityOf, identityOfRef, type KubeObject, type ObjectRef, refOf } from '../manifest/object.ts';
import type { UpgradeContext } from '../preview/model.ts';
import { previewUninstall } from '../preview/uninstall.ts';
import { deployerOf } from '../release/deployers.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import { currentRecord, isInstalled, type Release } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import { Checkout } from './checkout.ts';
import type { DeclaredRelease } from './helmfile-releases.ts';
import type { PlannedRelease } from './model.ts';

/** What a checkout tells of a release that this run of helmfile does not declare. */
interface Evidence {
  /** Whether Git has had that name. */
  wasCommitted(name: string): Promise<boolean>;
  lacksHistory(): Promise<boolean>;
  /** The environment or the file that declares it. */
  declarerOf(release: Release): Promise<string | undefined>;
}

interface Declarations {
  /** Also those that a `condition` turns off. */
  all: DeclaredRelease[];
  /** The other environments, with their contexts. */
  environments: Map<string, string | undefined>;
  list(environment: string): Promise<JsonObject[]>;
}

const STATE_FILE = /(^|\/)helmfile(\.d\/)?[^/]*\.ya?ml(\.gotmpl)?$/;

const wordsIn = (text: string) => new Set(text.match(/[a-z\d]+(?:[.-]+[a-z\d]+)*/g));

/** Asks Git and the other environments only once an install looks like a move. */
export function evidenceIn(
  state: string,
  { all, environments, list }: Declarations,
): (kubeContext: string, defaultNamespace: string) => Evidence {
  const checkout = once(() => Checkout.around(dirname(state)));
  const otherStates = once(async () => {
    const files = await checkout();
    const own = new Set(
      [state, ...all.map(({ file = '' }) => resolve(dirname(state), file))].map((path) =>
        ifPossible(() => realpathSync(path)),
      ),
    );
    return [...(ifPossible(files.files) ?? [])]
      .filter((file) => STATE_FILE.test(file) && !own.has(join(files.root, file)))
      .map((file) => ({ file, words: wordsIn(String(ifPossible(() => files.read(file)) ?? '')) }));
  });
  const lacksHistory = once(async () => (await checkout()).lacksHistory());
  return (kubeContext, defaultNamespace) => ({
    lacksHistory,
    wasCommitted: async (name) => (await (await checkout()).committedAmong([`name: ${name}`])).length > 0,
    async declarerOf({ name, namespace }) {
      const disabled = all.find(
        (each) => each.kubeContext === kubeContext && each.name === name && each.namespace === namespace,
      );
      if (disabled) return disabled.file ?? 'the helmfile';
      for (const [environment, its] of environments) {
        const entries = (its || kubeContext) === kubeContext ? await list(environment) : [];
        if (
          entries.some(
            (entry) => entry.installed && entry.name === name && (entry.namespace || defaultNamespace) === namespace,
          )
        )
          return `the environment ${environment}`;
      }
      return (await otherStates()).find(({ words }) => words.has(name) && words.has(namespace))?.file;
    },
  });
}

/**
 * The contexts that a release may have left for the one that `file` now gives it: those that Git has had and the file no
 * longer names, and `usual`, which applies where it names none.
 */
export async function formerContexts(
  state: string,
  { file, kubeContext }: DeclaredRelease,
  usual: string,
): Promise<string[]> {
  const contextsIn = (text = '') =>
    [...text.matchAll(/\bkubeContext: *["']?([^\s"',{}]+)/g)].map(([, name = '']) => name);
  const named = contextsIn(ifPossible(() => readFileSync(resolve(dirname(state), file ?? state), 'utf8')));
  const checkout = await Checkout.around(dirname(state));
  const present = [...(ifPossible(checkout.files) ?? [])]
    .filter((each) => /\.(ya?ml|gotmpl)$/.test(each))
    .flatMap((each) => contextsIn(String(ifPossible(() => checkout.read(each)) ?? '')));
  const dropped = contextsIn(await checkout.committedLinesWith(['kubeContext:'])).filter(
    (name) => !present.includes(name),
  );
  return [...dropped, ...(named.includes(kubeContext) ? [usual] : [])];
}

/** `undeclared` are the other releases in the cluster of `context`. `elsewhere` names that, if it is not that of `planned`. */
export async function withDataLeftBehind(
  context: UpgradeContext,
  planned: PlannedRelease,
  undeclared: Release[],
  evidence: Evidence,
  elsewhere?: string,
): Promise<PlannedRelease> {
  const { action, upgrade } = planned;
  if (action !== 'install' || !upgrade) return planned;
  const [attention, notes] = [[...upgrade.attention], [...(planned.notes ?? [])]];
  for (const old of undeclared) {
    if (elsewhere && old.name !== planned.name) continue;
    if (!(await unless(isUserError, mayBecome(context, old, planned, evidence)))) continue;
    const [label, declarer] = [
      releaseLabel(old) + (elsewhere ? ` in context ${elsewhere}` : ''),
      await evidence.declarerOf(old),
    ];
    if (declarer) {
      notes.push(`it starts without the data of ${label}, which ${declarer} declares`);
      continue;
    }
    const data = await orUserError(dataOf(context, old));
    if (isUserError(data)) {
      const reason = `it takes the place of ${label}, whose data cannot be read: ${data.message}`;
      return { ...planned, action: 'unchecked', result: 'incomplete', reason, error: reason };
    }
    const used = wordsIn(!elsewhere && old.namespace === planned.namespace ? stringifyJson(upgrade.objects) : '');
    notes.push(`helmfile leaves ${label}, of the same chart, installed and undeclared`);
    for (const object of data.filter(({ name }) => !used.has(name)))
      attention.push({
        id: 'data-loss',
        object,
        message: `it stays behind with ${label}, which is no longer declared, and the new release starts without its data`,
        remedy: `move the data first; or, if both releases are meant, declare ${label} too`,
      });
  }
  attention.sort((a, b) => SUMMARY_IDS.indexOf(a.id) - SUMMARY_IDS.indexOf(b.id));
  return { ...planned, notes, upgrade: { ...upgrade, attention } };
}

/**
 * A namespace often holds several releases of one chart, so another name counts only if Git has had it. Where Git cannot
 * tell, it counts if it has a bound claim.
 */
async function mayBecome(
  context: UpgradeContext,
  old: Release,
  planned: PlannedRelease,
  evidence: Evidence,
): Promise<boolean> {
  const isNamesake = old.name === planned.name;
  if (!isInstalled(old) || old.storage !== 'helm3' || !(isNamesake || old.namespace === planned.namespace))
    return false;
  const record = currentRecord(old);
  const chart = stringAt(readHelm3Json(record.object), 'chart', 'metadata', 'name');
  const next = planned.upgrade?.chart ?? '';
  if (!next.startsWith(`${chart}-`) || !/^v?\d/.test(next.slice(`${chart}-`.length))) return false;
  if (deployerOf(record, await decodeRecord(record))) return false;
  if (isNamesake || (await evidence.wasCommitted(old.name))) return true;
  if (!(await evidence.lacksHistory())) return false;
  const claims = await orUserError(claimsOf(context, old));
  return isUserError(claims) || claims.some((claim) => stringAt(claim, 'status', 'phase') === 'Bound');
}

/** The live claims of a release's manifest, and those that its StatefulSets have made. */
async function claimsOf({ snapshot }: UpgradeContext, release: Release): Promise<KubeObject[]> {
  const [{ objects }, claims] = await Promise.all([
    snapshot.read(release, currentRecord(release)),
    snapshot.list(CLAIMS, release.namespace),
  ]);
  const written = new Set(objects.map((object) => identityOfRef({ ...refOf(object), namespace: release.namespace })));
  const prefixes = new Set(objects.flatMap((object) => claimPrefixesOf(object)));
  return claims.filter(
    (claim) => written.has(identityOf(claim)) || prefixes.has(claim.metadata.name.replace(/\d+$/, '')),
  );
}

/** The data that an uninstall would destroy, and the claims that it would spare: kept ones, and a StatefulSet's. */
async function dataOf(context: UpgradeContext, release: Release): Promise<ObjectRef[]> {
  const [own, { result }] = await Promise.all([
    claimsOf(context, release),
    previewUninstall(context, release, { noHooks: true }),
  ]);
  const destroyed = result.upgrade.attention.flatMap(({ id, object }) => (id === 'data-loss' && object) || []);
  return [...indexBy([...own.map(refOf), ...destroyed], identityOfRef).values()];
}

// The releases that a helmfile declares, and the context and namespace in which Helm will look for each.
import { dirname, join, relative, resolve } from 'node:path';
import { groupBy } from '../core/collections.ts';
import { dig, type Json, type JsonObject, listAt, objectAt, own, parseJson, stringAt } from '../core/json.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import { sharedArgument, syncSettingsOf } from './helmfile-args.ts';
import { secretsOfRelease } from './helmfile-secrets.ts';
import type { Needing } from './needs.ts';
import type { HelmfileRelease } from './plugin-calls.ts';

export interface DeclaredRelease extends HelmfileRelease, Needing {
  /** Its `condition` holds. helmfile leaves any other release alone. */
  isEnabled: boolean;
  isWanted: boolean;
  suppressesDiff: boolean;
  selector: string;
}

/** What Helm goes by where helmfile names no context or no namespace. */
export interface HelmDefaults {
  context: string;
  namespaceIn(kubeContext: string): Promise<string>;
}

/** For the files of a `helmfile.d`, helmfile puts the working directory in front of a path that is absolute already. */
function sourceOf(document: string, state: string): string | undefined {
  const source = /^# +Source: (.*)/m.exec(document)?.[1];
  const doubled = join(process.cwd(), resolve(state));
  return source?.startsWith(doubled) ? resolve(state) + source.slice(doubled.length) : source;
}

/** `helmfile build` has written a state's own `kubeContext`, and that of `--kube-context`, into each release. */
function contextOf(release: Json | undefined, state: Json | undefined, environment: string): string | undefined {
  return (
    sharedArgument(own(state, 'helmDefaults'), '--kube-context') ||
    stringAt(release, 'kubeContext') ||
    stringAt(state, 'environments', environment, 'kubeContext') ||
    stringAt(state, 'helmDefaults', 'kubeContext')
  );
}

/** The environments of the states that `helmfile build` prints, with the context of each that names one. */
export function environmentsIn(built: string): Map<string, string | undefined> {
  return new Map(
    parseDocuments(built).flatMap(({ value }) =>
      Object.keys(objectAt(value, 'environments')).map((name) => [name, contextOf(undefined, value, name)] as const),
    ),
  );
}

export const entriesIn = (listed: string) => listAt(parseJson(listed.trim() || '[]')) as JsonObject[];

export const helmfileSelectorOf = ({ name, namespace }: JsonObject) =>
  [`name=${name}`, ...(namespace ? [`namespace=${namespace}`] : [])].join();

/** `helmfile list` says which releases count, and `helmfile build` where they are declared. */
export function declaredReleases(
  listed: string,
  built: string,
  helm: HelmDefaults,
  root: string,
  environment: string,
): Promise<DeclaredRelease[]> {
  const written = parseDocuments(built).flatMap(({ value: state, text }) =>
    listAt(state, 'releases').map((release) => ({ release, state, source: sourceOf(text, root) })),
  );
  const byName = groupBy(written, ({ release }) => String(own(release, 'name')));
  const declared = entriesIn(listed).map(async (entry): Promise<DeclaredRelease> => {
    const { name, namespace, installed, enabled } = entry;
    const namesakes = byName.get(String(name)) ?? [];
    const likeness = namesakes.map(({ release, state }) => likenessOf(entry, release, state));
    const [{ release, state, source } = {}] = namesakes.splice(likeness.indexOf(Math.max(...likeness)), 1);
    const defaults = own(state, 'helmDefaults');
    const sync = syncSettingsOf(release, defaults);
    const kubeContext = contextOf(release, state, environment) || helm.context;
    const isPrepared = [listAt(release, 'needs'), listAt(release, 'hooks'), listAt(state, 'hooks')].flat().length > 0;
    return {
      name: String(name),
      namespace: sharedArgument(defaults, '--namespace') || String(namespace || (await helm.namespaceIn(kubeContext))),
      isEnabled: Boolean(enabled),
      isWanted: installed === true,
      suppressesDiff: own(release, 'suppressDiff') === true,
      selector: helmfileSelectorOf(entry),
      file: source && relative(dirname(root), source),
      kubeContext,
      sync,
      needs: listAt(release, 'needs').map(String),
      mayGetNamespace: isPrepared || sync.createsNamespace,
      secretVariables: [],
      ...(release && secretsOfRelease(release, state, source ?? root, root)),
    };
  });
  return Promise.all(declared);
}

/** The list names no context, so all else that it says must tell apart the releases of one name. */
function likenessOf({ namespace, installed, enabled }: JsonObject, release: Json, state: Json | undefined): number {
  const condition = stringAt(release, 'condition');
  const isEnabled = !condition || dig(state, 'renderedvalues', ...condition.split('.')) === true;
  return (
    4 * Number((own(release, 'namespace') || '') === (namespace || '')) +
    2 * Number((own(release, 'installed') !== false) === installed) +
    Number(isEnabled === enabled)
  );
}

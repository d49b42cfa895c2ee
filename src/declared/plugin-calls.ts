// How `plan` and the diff plugin, which helmfile calls, talk: through a private folder that a variable names.
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseJson, stringifyJson } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import type { ClusterReads } from '../helm/cluster-reads.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Effect } from '../risk/effect.ts';
import type { SyncSettings } from './helmfile-args.ts';
import type { ReleaseSecrets } from './helmfile-secrets.ts';
import type { ClusterChanges } from './later-render.ts';
import type { PlannedRelease } from './model.ts';

const VARIABLE = 'TILLERLESS_PLAN';
const SETTINGS = 'settings';

/** What helmfile knows of a release, and does not tell the diff. */
export interface HelmfileRelease extends ReleaseName, ReleaseSecrets {
  kubeContext: string;
  file?: string;
  sync: SyncSettings;
  /** Helm creates its namespace, or a hook or a release that it needs may do so first. */
  mayGetNamespace: boolean;
  /** For a release that is uninstalled: the objects that go, with no content. */
  deleted?: KubeObject[];
  /** The objects that the releases which it needs delete first, with no content. */
  freed?: KubeObject[];
  /** What other releases may change before its turn, and its chart may ask about. */
  changedBefore?: ClusterChanges;
}

export interface PluginAnswer {
  planned: PlannedRelease;
  /** The upgrade's effects, with no data of a Secret or a ConfigMap. */
  deploy: Effect[];
  /** What the chart asks of the cluster, if anything. */
  reads?: Pick<ClusterReads, 'kinds' | 'listsApis'>;
}

export function expectPluginCalls(
  settings: object,
  releases: HelmfileRelease[],
): { env: NodeJS.ProcessEnv; answers(): PluginAnswer[] } {
  const { path, write } = privateFolder();
  write(SETTINGS, stringifyJson({ settings, releases }));
  const answerIn = (name: string) => parseJson(readFileSync(join(path, name), 'utf8')) as unknown as PluginAnswer;
  return {
    env: { [VARIABLE]: path },
    answers: () =>
      readdirSync(path)
        .filter((name) => name.endsWith('.answer'))
        .map(answerIn),
  };
}

/** `undefined` where `plan` is not the caller. */
export function callFromPlan<Settings>():
  | { settings: Settings; releases: HelmfileRelease[]; answer(release: PluginAnswer): void }
  | undefined {
  const folder = process.env[VARIABLE];
  if (!folder) return undefined;
  return {
    ...JSON.parse(readFileSync(join(folder, SETTINGS), 'utf8')),
    answer: (release) => writeFileSync(join(folder, `${randomUUID()}.answer`), stringifyJson(release)),
  };
}

import type { Json } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { ReleaseTarget } from '../../release/flux.ts';
import type { Release } from '../../release/model.ts';
import type { Action } from '../model.ts';
import type { ReleaseInputs } from './release-config.ts';
import type { Race } from './release-races.ts';

export interface Intent {
  /** The HelmRelease's key, such as `HelmRelease/shop/web`. */
  key: string;
  target: ReleaseTarget;
  action: Action;
  reason: string;
  file?: string;
  pending?: boolean;
  ineffective?: boolean;
  untouched?: boolean;
  /** helm-controller will act on the change once what holds it back is gone. */
  isHeld?: boolean;
  /** Why the HelmRelease does not belong to this checkout. */
  undeclared?: string;
  /** The HelmRelease and its release, as they are today. */
  live?: KubeObject;
  release?: Release;
  /** A release that has the new name of a reinstall already, so that Flux upgrades it. */
  adopted?: Release;
  /** The history of an uninstalled release has its name. */
  hasKeptHistory?: boolean;
  /** The Namespaces that are pruned along with the release. */
  namespaces?: KubeObject[];
  inputs?: ReleaseInputs;
  /** What Flux would deploy without the merge, where only a part of the upgrade is pending. */
  withoutMerge?(): Promise<ReleaseInputs>;
  /** What Flux may deploy on its way, while only some of the inputs have arrived. */
  races?: Race[];
  /** Flux will start to correct drift, except where the `ignore` rules match. */
  correction?: { why: string; ignore: Json[] };
  secretPaths?: FieldPath[];
  /** The values of the live HelmRelease, whose origins are known. */
  todaysValues?: Json;
  notes?: string[];
}

export const recordKey = ({ storageNamespace, name }: Omit<ReleaseTarget, 'namespace'>) =>
  `${storageNamespace}/${name}`;

export type Known = Pick<Intent, 'key' | 'live' | 'release'>;
export type Verdict = Pick<Intent, 'action' | 'reason'> & Partial<Intent>;

export const ineffectiveChange = (change: string, why: string): Verdict => ({
  action: 'none',
  reason: `${change}, but ${why}, so the change will not take effect`,
  ineffective: true,
});

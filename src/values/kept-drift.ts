import type { ObjectResult } from '../compare/result.ts';
import type { Json } from '../core/json.ts';
import type { ObjectRef } from '../manifest/object.ts';

/** `path` is empty for a whole object. */
export interface EditedField {
  object: ObjectRef;
  path: string;
}

export interface FoundValue {
  /** As `--set` spells it. */
  key: string;
  /** `remove-elsewhere`: the key has to go, and the file does not set it. A `secret` is neither shown nor written. */
  action: 'set' | 'remove' | 'remove-elsewhere' | 'secret';
  value?: Json;
  /** What the file said, where that was not yet deployed. */
  replaces?: Json;
  /** For a secret: the flag that passes it. */
  flag?: '--set-file' | '--set-json';
  /** For a secret: it counts as one because it holds what another file or flag gave the release. */
  copiesOtherValues?: true;
  /** The release has this key from other values, which override the file if they come after it. */
  setElsewhere?: true;
  /** A null for a whole map, which also hides the keys that other values add to it. */
  hidesMap?: true;
  fields: EditedField[];
}

export interface UnkeptField extends EditedField {
  /**
   * `not-deployed`: the value would overwrite what the file holds and the release does not have yet. `set-elsewhere`: a key
   * has to go, and other values than the file's set it.
   */
  reason:
    | 'no-value'
    | 'secret'
    | 'refused'
    | 'side-effect'
    | 'shadows'
    | 'still-needed'
    | 'search-limit'
    | 'not-deployed'
    | 'needs-chart'
    | 'set-elsewhere';
  /** The values that were tried. Absent for `no-value` and `search-limit`. */
  keys?: string[];
  /** For `side-effect` and `still-needed` with one key: its value, unless that is a list, a map or may be secret, or any text would do. */
  value?: Json;
  /** For `shadows`: your values that would lose their effect. Empty where the render would repeat a key, item or object. */
  shadowed?: string[];
  /** For `refused`: what Helm said. */
  error?: string;
  /** For `side-effect`: the live fields that those values would remove or change. For `still-needed`: who needs the object. */
  affects?: EditedField[];
}

export interface LeftoverField extends EditedField {
  revision: number;
}

export interface KeptDrift {
  name: string;
  namespace: string;
  values: FoundValue[];
  /** What the chart renders as it is live with no further value. */
  alreadyKept: EditedField[];
  notKept: UnkeptField[];
  alsoChanges: ObjectResult[];
  /** The release's values that the file lacks, and that an upgrade with the file alone would drop. */
  notInFile: string[];
  /** The file's values that the release does not have yet, and what an upgrade with them changes. */
  notDeployed: { keys: string[]; changes: ObjectResult[] };
  /** The keys for which the release and the file have different values: not deployed yet, or overridden by later ones. */
  mayBeOverridden: string[];
  /** What the chart that was named changes by itself, where it is not the deployed one. */
  chartChanges: ObjectResult[];
  /** Drift that a failed or unfinished revision left. It is kept only where `--only` names it. */
  leftOut: LeftoverField[];
  /** What the chart in the record cannot tell, texts that the chart orders differently, and the file's aliases that become copies. */
  notes: string[];
  /** What could not be checked. */
  errors: string[];
}

export const NOTHING_TO_KEEP = {
  values: [],
  alreadyKept: [],
  notKept: [],
  alsoChanges: [],
  notInFile: [],
  notDeployed: { keys: [], changes: [] },
  mayBeOverridden: [],
  chartChanges: [],
  notes: [],
};

// What helm-diff's formats show of one object, with secrets masked already.
import type { JsonObject } from '../core/json.ts';
import { type ObjectRef, splitApiVersion } from '../manifest/object.ts';

export type EntryChange = 'ADD' | 'REMOVE' | 'MODIFY' | 'OWNERSHIP';

export interface DiffEntry {
  /** The object's name in a header. */
  label: string;
  /** An object without a namespace has the release's, whatever its scope. */
  ref: ObjectRef;
  change: EntryChange;
  /** The template that renders the object. */
  source?: string;
  /** For a change of owner, these are `NAMESPACE/RELEASE`. */
  before?: JsonObject | string;
  after?: JsonObject | string;
}

/** The group, or `v1` for the core group, which has no name. */
export const apiNameOf = ({ apiVersion }: ObjectRef) => splitApiVersion(apiVersion).group || apiVersion;

/** `shop, web, Deployment (apps)` */
export const headerLabel = (ref: ObjectRef) => `${ref.namespace}, ${ref.name}, ${ref.kind} (${apiNameOf(ref)})`;

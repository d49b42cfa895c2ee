import type { ObjectRef } from '../manifest/object.ts';
import type { Ownership } from './ownership.ts';

/** Something that a step destroys without deleting it by name, as all that Helm does for us. */
export interface Loss {
  object: ObjectRef;
  /** What happens. With an `ownership`, its reason completes the sentence. */
  message: string;
  /** Whose the object is. Without it, what is lost is data that no record holds. */
  ownership?: Ownership;
  /** The flag that permits it where the object is not the release's. */
  flag?: string;
  /** How to go on without the loss. */
  avoid: string;
}

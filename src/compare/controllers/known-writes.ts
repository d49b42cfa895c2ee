// What controllers and platforms write into objects that a chart owns. Each entry was read in the source that it names;
// for a closed platform, in a public report. docs/controllers.md lists them, and those that need no entry.
import type { ControllerWrite } from './controller-write.ts';
import { DELIVERY_WRITES } from './delivery-writes.ts';
import { PLATFORM_WRITES } from './platform-writes.ts';
import { SCALING_WRITES } from './scaling-writes.ts';
import { SECURITY_WRITES } from './security-writes.ts';

export const KNOWN_WRITES: Record<string, ControllerWrite[]> = {
  ...DELIVERY_WRITES,
  ...SCALING_WRITES,
  ...SECURITY_WRITES,
  ...PLATFORM_WRITES,
};

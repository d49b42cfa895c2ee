// What the npm package holds: the bundle, for the user's own Node, and the notices of what is in it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundle } from './executable.ts';
import { DIST } from './paths.ts';
import { NOTICES, noticesFor } from './release/notices.ts';

writeFileSync(join(DIST, NOTICES), noticesFor(await bundle()));

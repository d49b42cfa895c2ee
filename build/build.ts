import { buildExecutable } from './executable.ts';
import { EXECUTABLE } from './paths.ts';

await buildExecutable();
console.error(`built ${EXECUTABLE}`);

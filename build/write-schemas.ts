// npm run schemas
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputSchemas } from './output-schemas.ts';
import { SCHEMAS } from './paths.ts';

const schemas = outputSchemas();
rmSync(SCHEMAS, { recursive: true, force: true });
mkdirSync(SCHEMAS);
for (const [file, schema] of Object.entries(schemas))
  writeFileSync(join(SCHEMAS, file), `${JSON.stringify(schema, undefined, 2)}\n`);

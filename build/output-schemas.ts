// The JSON Schema of each member of `Outputs`, in src/report/outputs.ts.
import { join } from 'node:path';
import { BaseError, createGenerator, type Schema } from 'ts-json-schema-generator';
import { ROOT } from './paths.ts';

const COMMON = 'common.json';
const LOCAL_REFERENCE = /(?<="\$ref":")#[^"]+/g;
const nameIn = (reference: string) => decodeURIComponent(reference.replace('#/definitions/', ''));

type Definitions = NonNullable<Schema['definitions']>;

/** By file name. A definition that several outputs use is only in common.json. */
export function outputSchemas(): Record<string, Schema> {
  const { $schema, properties = {}, definitions = {} } = schemaOfOutputs();
  const outputs = Object.entries(properties as Record<string, Schema>).map(([name, { $ref, ...member }]) => {
    // Draft 7 passes over whatever stands beside a `$ref`, even `$id`.
    const schema = { ...($ref && (definitions[nameIn($ref)] as Schema)), ...member };
    return { file: `${name}.json`, schema, uses: namesUsedBy(schema, definitions) };
  });
  const isShared = (name: string) => outputs.filter(({ uses }) => uses.has(name)).length > 1;
  const definitionsWhere = (isWanted: (name: string) => boolean) => {
    const wanted = Object.entries(definitions).filter(([name]) => isWanted(name));
    return wanted.length > 0 ? { definitions: Object.fromEntries(wanted) } : {};
  };
  const files = outputs.map(({ file, schema, uses }) => {
    const own = {
      $schema,
      $id: file,
      description: schema.description,
      ...schema,
      ...definitionsWhere((name) => uses.has(name) && !isShared(name)),
    };
    const text = JSON.stringify(own).replace(LOCAL_REFERENCE, (local) =>
      isShared(nameIn(local)) ? COMMON + local : local,
    );
    return [file, JSON.parse(text)];
  });
  return { ...Object.fromEntries(files), [COMMON]: { $schema, $id: COMMON, ...definitionsWhere(isShared) } };
}

function schemaOfOutputs(): Schema {
  const generator = createGenerator({
    path: join(ROOT, 'src/report/outputs.ts'),
    tsconfig: join(ROOT, 'tsconfig.json'),
    skipTypeCheck: true,
    topRef: false,
    // Later versions add fields.
    additionalProperties: true,
  });
  try {
    return generator.createSchema('Outputs');
  } catch (error) {
    // The generator's error would be printed with its whole syntax tree.
    throw error instanceof BaseError ? new Error(error.format(), { cause: error.cause }) : error;
  }
}

function namesUsedBy(schema: unknown, definitions: Definitions, found = new Set<string>()): Set<string> {
  for (const name of JSON.stringify(schema).match(LOCAL_REFERENCE)?.map(nameIn) ?? [])
    if (!found.has(name)) namesUsedBy(definitions[name], definitions, found.add(name));
  return found;
}

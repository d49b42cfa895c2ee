// Holds real output against the published schemas, made stricter: a field that they do not name is a fault.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { ROOT, SCHEMAS } from '../../build/paths.ts';
import { once } from '../../src/core/collections.ts';

/** A folder, in which each schema that was met leaves a file. */
const metFolder = () => process.env.TEST_SCHEMAS_MET;
const publishedNames = () => readdirSync(SCHEMAS).map((file) => basename(file, '.json'));

const readClosed = (path) =>
  JSON.parse(readFileSync(path, 'utf8'), (_, part) =>
    part?.type === 'object' && part.properties ? { additionalProperties: false, ...part } : part,
  );

/** Most test files need one schema or none, so each is compiled on first use, and with no effort spent on its speed. */
const validators = once(() => {
  const { Ajv } = createRequire(import.meta.url)('ajv');
  const ajv = new Ajv({
    meta: false,
    validateSchema: false,
    validateFormats: false,
    inlineRefs: false,
    code: { optimize: false },
  });
  for (const name of publishedNames()) ajv.addSchema(readClosed(join(SCHEMAS, `${name}.json`)));
  const receipt = readClosed(join(ROOT, 'docs', 'receipt.schema.json'));
  // The type `Receipt` holds whole results of objects, of which its schema names only the fields that a reader needs.
  receipt.properties.spec.properties.comparisons.items.properties.objects.items = {
    $ref: 'common.json#/definitions/ObjectResult',
  };
  return ajv.addSchema(receipt, 'receipt.json');
});

/** Gives the output back. */
export function assertFits(name, output) {
  const validate = validators().getSchema(`${name}.json`);
  if (!validate(output)) {
    const faults = validate.errors.map(
      ({ instancePath, message, params }) => `${instancePath} ${message} ${JSON.stringify(params)}`,
    );
    assert.fail(
      `the output does not fit the schema of ${name}; if its type has changed, run "npm run schemas"\n${faults.join('\n')}`,
    );
  }
  if (metFolder()) writeFileSync(join(metFolder(), name), '');
  return output;
}

/** From each command's words to its schema. `receipt show` prints its input, and `run` prints what Helm 2 does. */
const SCHEMA_OF = {
  diff: (has) => (has('--watch') ? undefined : 'diff'),
  compare: () => 'diff',
  plan: () => 'plan',
  list: () => 'list',
  revert: () => 'revert',
  accept: (has) => (has('--into-values') ? 'accept-into-values' : 'accept'),
  install: () => 'install',
  rollback: () => 'install',
  delete: () => 'delete',
  health: (has) => (has('--contexts') || has('--all-contexts') ? 'health-contexts' : 'health'),
  migrate: () => 'migrate',
  prove: (has) => (has('--dry-run') ? 'prove-dry-run' : 'receipt'),
  receipt: (has) => (has('verify') ? 'receipt-verify' : undefined),
  run: () => undefined,
  'helm-diff': () => undefined,
};
const ALIASES = new Map(Object.entries({ ls: 'list', upgrade: 'install', uninstall: 'delete', doctor: 'health' }));

/** Does nothing unless the run printed JSON and came to its own end. */
export function assertPrintedFits(args, { code, stdout }) {
  if (!/ (-o|--output)[ =]?json /.test(` ${args.join(' ')} `) || ![0, 1, 2].includes(code) || !stdout.startsWith('{'))
    return;
  const words = args.map((arg) => String(arg).split('=')[0]);
  const command = words.map((word) => ALIASES.get(word) ?? word).find((word) => Object.hasOwn(SCHEMA_OF, word));
  const name = SCHEMA_OF[command ?? 'diff']((word) => words.includes(word));
  if (name) assertFits(name, JSON.parse(stdout));
}

export const unmetSchemas = () =>
  [...publishedNames(), 'receipt'].filter((name) => name !== 'common' && !existsSync(join(metFolder(), name)));

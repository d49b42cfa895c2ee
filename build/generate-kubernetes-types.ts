// Writes src/compare/kubernetes-types.generated.json from Kubernetes' Go types. OpenAPI cannot serve here:
// it does not tell a pointer, whose zero is kept, from a plain field, whose zero the server drops.
//
//   npm run generate -- DIR
//
// DIR holds api, apimachinery, apiextensions-apiserver and kube-aggregator (staging/src/k8s.io in Kubernetes).
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

interface GoField {
  json: string;
  type: string;
  tags: string;
  comment: string;
}
interface GoPackage {
  group: string;
  imports: Map<string, string>;
  structs: Map<string, { fields: GoField[]; comment: string }>;
  aliases: Map<string, string>;
}

const root = process.argv[2];
if (!root) throw new Error('usage: npm run generate -- DIR');

const OWN_ENCODING: Record<string, string> = {
  Quantity: 'quantity',
  IntOrString: 'int-or-string',
  Time: 'time',
  MicroTime: 'time',
  Duration: 'string',
  RawExtension: 'any',
  FieldsV1: 'any',
  JSON: 'any',
  JSONSchemaPropsOrStringArray: 'any',
};
const WRAPPERS: Record<string, string> = {
  JSONSchemaPropsOrArray: 'JSONSchemaProps',
  JSONSchemaPropsOrBool: 'JSONSchemaProps',
};

const packages = new Map<string, GoPackage>();
const types: Record<string, Record<string, string>> = {};
const kinds: Record<string, string> = {};

function loadPackage(path: string): GoPackage {
  const known = packages.get(path);
  if (known) return known;
  const folder = join(root as string, path);
  const source = readdirSync(folder)
    .filter((file) => file.endsWith('.go') && !/_test|generated/.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8'))
    .join('\n');
  const loaded: GoPackage = {
    group: /GroupName = "(.*)"/.exec(source)?.[1] ?? '',
    imports: new Map(),
    structs: new Map(),
    aliases: new Map(),
  };
  for (const [, alias, target = ''] of source.matchAll(/^(?:import )?\s*(\w+ )?"k8s\.io\/([^"]+)"$/gm)) {
    loaded.imports.set(alias?.trim() ?? target.slice(target.lastIndexOf('/') + 1), target);
  }
  for (const [, name = '', target = ''] of source.matchAll(/^type (\w+) (?:= )?([\w.[\]]+)$/gm)) {
    loaded.aliases.set(name, target);
  }
  const structs = /((?:^\/\/.*\n|^\n)*)^type (\w+) struct ?\{(?:\}|\n([\s\S]*?)^\})/gm;
  for (const [, comment = '', name = '', body = ''] of source.matchAll(structs)) {
    const fields = [...body.matchAll(/((?:^\s*\/\/.*\n)*)^\t(?:\w+ +)?(\S+) +`(.*json:"([^",]*).*)`/gm)];
    loaded.structs.set(name, {
      comment,
      fields: fields.map(([, comment = '', type = '', tags = '', json = '']) => ({ json, type, tags, comment })),
    });
  }
  packages.set(path, loaded);
  return loaded;
}

function listPrefix({ comment, tags }: GoField): string {
  const keys = [...comment.matchAll(/\+listMapKey=(\w+)/g)].map((match) => match[1]);
  if (keys.length > 0) return `[${keys.join(',')}]`;
  if (/\+listType=set/.test(comment)) return '[=]';
  return `[${/patchMergeKey:"(\w+)"/.exec(tags)?.[1] ?? ''}]`;
}

function describe(type: string, path: string, field?: GoField): string {
  if (type === '[]byte') return 'bytes';
  if (type.startsWith('*')) return `*${describe(type.slice(1), path, field)}`;
  if (type.startsWith('[]')) return (field ? listPrefix(field) : '[]') + describe(type.slice(2), path);
  if (type.startsWith('map[')) return `{}${describe(type.slice(type.indexOf(']') + 1), path)}`;
  if (type === 'float64') return 'float';
  if (type === 'string' || type === 'bool') return type;
  if (/^u?int\d*$/.test(type)) return 'int';
  const [alias = '', imported] = type.split('.');
  const name = imported ?? alias;
  if (OWN_ENCODING[name]) return OWN_ENCODING[name];
  if (name === 'UID') return 'string';
  const owner = imported ? loadPackage(path).imports.get(alias) : path;
  if (!owner) throw new Error(`${path}: cannot resolve ${type}`);
  const target = WRAPPERS[name] ?? loadPackage(owner).aliases.get(name);
  return target ? describe(target, owner, field) : describeStruct(name, owner);
}

function describeStruct(name: string, path: string): string {
  const id = `${path.split('/').slice(-2).join('/')}.${name}`;
  if (types[id]) return id;
  const struct = loadPackage(path).structs.get(name);
  if (!struct) throw new Error(`${path}: no struct ${name}`);
  const fields: Record<string, string> = {};
  types[id] = fields;
  const isResource = struct.fields.some((field) => field.json === 'metadata');
  for (const field of struct.fields) {
    if (field.json === '-' || (isResource && field.json === 'status')) continue;
    const described = describe(field.type, path, field);
    if (field.json) fields[field.json] = described;
    else Object.assign(fields, types[described]);
  }
  return id;
}

const stablePackages = [
  ...readdirSync(join(root, 'api')).flatMap((group) => [`api/${group}/v1`, `api/${group}/v2`]),
  'apiextensions-apiserver/pkg/apis/apiextensions/v1',
  'kube-aggregator/pkg/apis/apiregistration/v1',
].filter((path) => existsSync(join(root, path)));

for (const path of stablePackages) {
  const { group, structs } = loadPackage(path);
  const version = path.slice(-2);
  for (const [name, { comment }] of structs) {
    if (!/\+genclient$/m.test(comment) || /onlyVerbs=create|noVerbs/.test(comment)) continue;
    const scope = /\+genclient:nonNamespaced/.test(comment) ? 'Cluster' : 'Namespaced';
    kinds[`${group ? `${group}/` : ''}${version} ${name}`] = `${describeStruct(name, path)} ${scope}`;
  }
}

// One string for each type, since V8 takes milliseconds to build hundreds of differently shaped objects.
const spelled = Object.fromEntries(
  Object.entries(types).map(([id, fields]) => [
    id,
    Object.entries(fields)
      .map((field) => field.join(':'))
      .join(' '),
  ]),
);
const lines = (table: object) =>
  Object.entries(table)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => `${JSON.stringify(key)}:${JSON.stringify(value)}`)
    .join(',\n');
writeFileSync(
  new URL('../src/compare/kubernetes-types.generated.json', import.meta.url),
  `{"kinds":{\n${lines(kinds)}\n},"types":{\n${lines(spelled)}\n}}\n`,
);

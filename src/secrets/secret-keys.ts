// Under a sensitive name, the keys of a map may be the secrets, as in `api_keys: {9f8e7d6c5b4a3928: admin}`.
import type { ConfigNode } from './embedded.ts';
import type { Span } from './formats.ts';
import { KnownSecrets } from './known-secrets.ts';
import { sensitivityOf, sensitivityUnder } from './names.ts';
import { doubtfulWordsIn } from './plain-words.ts';
import { looksRandom } from './values.ts';

/** Longer than the hash that Kubernetes or Kustomize adds to a name. */
const LONG_RUN = /[a-z\d]{12,}/gi;
const LONG_HEX = /^[a-f\d]{16,}$/i;
const UUID = /[a-f\d]{8}(-[a-f\d]{4}){3}-[a-f\d]{12}/i;
/** A quick test of a key or of a whole text. */
const MAY_BE_GENERATED = /\d[\w+/-]{5}|[\w+/-]{5}\d|[a-z][A-Z]/;

function looksGenerated(word: string): boolean {
  if (word.length < 12 || /\s/.test(word)) return false;
  const isRandom = (text: string) => looksRandom(text) && doubtfulWordsIn(text).length > 0;
  if (UUID.test(word) || word.match(LONG_RUN)?.some((run) => LONG_HEX.test(run) || isRandom(run))) return true;
  // Dashes cut a licence key or base64 into short runs. A name has words among them.
  return word.length >= 16 && !/(^|[-_/])[a-z]{3,}([-_/]|$)/.test(word) && isRandom(word);
}

/** The secrets in a key that lies under `names`. Properties and TOML write a whole path as one key, with dots. */
export function secretsInKey(names: () => string[], key: string): string[] {
  if (key.length < 12 || !MAY_BE_GENERATED.test(key)) return [];
  const parts = key.split('.');
  const first = parts.findIndex(looksGenerated);
  if (first < 0 || doubtfulWordsIn(key).length === 0) return [];
  const above = [...names(), parts.slice(0, first).join('.')];
  return sensitivityUnder(above) === 'none' ? [] : parts.filter(looksGenerated);
}

/** Where `text`, which lies under `names`, has such keys. `root` is its structure, if a parser reads it. */
export function spansOfSecretKeys(text: string, root: ConfigNode | undefined, names: string[] = []): Span[] {
  if (!MAY_BE_GENERATED.test(text)) return [];
  const secrets = new KnownSecrets();
  for (const secret of root ? keysInTree(root, names) : keysInLines(text, names)) secrets.add(secret);
  return secrets.spansIn(text);
}

function* keysInTree({ children = [] }: ConfigNode, names: string[]): Generator<string> {
  for (const child of children) {
    yield* secretsInKey(() => names, child.name);
    if (child.children) yield* keysInTree(child, [...names, child.name]);
  }
}

const SECTION = /^\s*\[+([^\][]{1,200})\]+\s*$/;
const YAML_PARENT = /^[\s-]*["']?([\w.-]{1,200})["']?:\s*$/;
const TOKEN = /[{}]|(?<![\w.+/-])([\w.+/-]+)(={1,2}(?=["':]))?(\\*["']?\]?[ \t]{0,80}[=:])?/g;
const DEEPEST_BLOCK = 20;

/** For INI, properties, HCL, nginx's maps, code, and YAML with templates in it. Sections, braces and indents nest. */
function* keysInLines(text: string, names: string[]): Generator<string> {
  let section = '';
  const blocks: string[] = [];
  const parents: { indent: number; name: string }[] = [];
  const above = () => [
    ...names,
    section,
    ...parents.slice(-DEEPEST_BLOCK).map(({ name }) => name),
    ...blocks.slice(-DEEPEST_BLOCK),
  ];
  for (const line of text.split('\n')) {
    if (/^\s*(#|$|\{\{.*\}\}\s*$)/.test(line)) continue;
    const indent = line.search(/\S/);
    while ((parents.at(-1)?.indent ?? -1) >= indent) parents.pop();
    const header = SECTION.exec(line)?.[1];
    if (header) section = '';
    let before: string[] = [];
    for (const { 0: token, 1: word, 2: padding = '', 3: separator, index } of line.matchAll(TOKEN)) {
      if (word && (separator || header || index <= indent + 1)) yield* secretsInKey(above, word + padding);
      if (token === '{') blocks.push(before.find((name) => sensitivityOf(name) !== 'none') ?? before.at(-1) ?? '');
      if (token === '}') blocks.pop();
      before = word ? [...before.slice(-1), word] : [];
    }
    section = header ?? section;
    const name = YAML_PARENT.exec(line)?.[1];
    if (name) parents.push({ indent, name });
  }
}

// Reads a configuration file that stands inside a value, keeping the place of each of its values.
import type { Node as JsonNode } from 'jsonc-parser';
import type { AST } from 'toml-eslint-parser';
import { ifPossible } from '../core/errors.ts';
import * as onDemand from '../core/on-demand.cjs';
import type { Span } from './formats.ts';

/** A value, or a map or list of such. The members of a list have no name. */
export interface ConfigNode {
  name: string;
  children?: ConfigNode[];
  value?: string;
  /** Where the value is written, without its quotes. */
  span?: Span;
}

const READERS: [looks: RegExp, read: (text: string) => ConfigNode[] | undefined][] = [
  [/^\s*[{[]/, readJson],
  [/^\s*<(\?xml|!--|[\w:-]+[^<>]*(\/>|>\s*<|>\s*[^<\n]*\s*<\/))/, readXml],
  [/^[ \t]{0,80}[\w."-]{1,200}[ \t]*=/m, readToml],
  [/^[ \t-]{0,80}[\w."'/-]{1,200}:(\s|$)/m, readYamlNodes],
];

/** `undefined` for anything but JSON, XML, TOML and YAML. */
export function readEmbedded(text: string): ConfigNode | undefined {
  for (const [looks, read] of READERS) {
    const children = looks.test(text) ? ifPossible(() => read(text)) : undefined;
    if (children) return { name: '', children };
  }
  return undefined;
}

function leaf(name: string, value: unknown, text: string, [start, end]: Span): ConfigNode {
  const written = text.slice(start, end).trimEnd();
  const [opening = '', quotes = ''] = /^("""|'''|["'])|^[|>].*\r?\n/.exec(written) ?? [];
  return { name, value: String(value ?? ''), span: [start + opening.length, start + written.length - quotes.length] };
}

function readJson(text: string): ConfigNode[] | undefined {
  const errors: never[] = [];
  const root = onDemand.json().parseTree(text, errors, { allowTrailingComma: true });
  function convert({ type, value, children = [], offset, length }: JsonNode, name = ''): ConfigNode {
    if (type === 'property') return convert(children[1] as JsonNode, children[0]?.value);
    if (type === 'object' || type === 'array') return { name, children: children.map((child) => convert(child)) };
    return leaf(name, value, text, [offset, offset + length]);
  }
  return root && errors.length === 0 ? [convert(root)] : undefined;
}

function readYamlNodes(text: string): ConfigNode[] | undefined {
  const { parseAllDocuments, isPair, isCollection, isScalar } = onDemand.yaml();
  let isYaml = true;
  function convert(node: unknown, name = ''): ConfigNode {
    if (isPair(node)) {
      const key = isScalar(node.key) ? String(node.key.value) : '';
      // A sentence or a command with a colon in it reads as YAML too.
      if (/[\s=]/.test(key) && isScalar(node.key) && node.key.type === 'PLAIN') isYaml = false;
      return convert(node.value, key);
    }
    // `{{ template }}` reads as a map in a map.
    if (isCollection(node) && !text.startsWith('{{', node.range?.[0]))
      return { name, children: node.items.map((item) => convert(item)) };
    return isScalar(node) && node.range ? leaf(name, node.value, text, [node.range[0], node.range[1]]) : { name };
  }
  const documents = parseAllDocuments(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false });
  const nodes = documents.map(({ contents }) => convert(contents));
  return isYaml && documents.every(({ errors }) => errors.length === 0) && nodes.every(({ value }) => !value)
    ? nodes
    : undefined;
}

function readToml(text: string): ConfigNode[] {
  const nameOfKey = ({ keys }: AST.TOMLKey) => keys.map((key) => ('name' in key ? key.name : key.value)).join('.');
  function convert(node: AST.TOMLTable | AST.TOMLKeyValue | AST.TOMLContentNode, name = ''): ConfigNode {
    if (node.type === 'TOMLKeyValue') return convert(node.value, nameOfKey(node.key));
    if (node.type === 'TOMLValue') return leaf(name, node.value, text, node.range);
    const members = node.type === 'TOMLArray' ? node.elements : node.body;
    return {
      name: node.type === 'TOMLTable' ? nameOfKey(node.key) : name,
      children: members.map((member) => convert(member)),
    };
  }
  return onDemand
    .toml()
    .parseTOML(text)
    .body[0].body.map((node) => convert(node));
}

function readXml(text: string): ConfigNode[] | undefined {
  const open: ConfigNode[] = [{ name: '', children: [] }];
  const add = (node: ConfigNode) => open.at(-1)?.children?.push(node);
  function addValue(name: string, value: string, from: number): void {
    const start = text.indexOf(value, from);
    if (value && start >= 0) add({ name, value, span: [start, start + value.length] });
  }
  const parser: { startIndex: number; end(text: string): void } = new (onDemand.xml().Parser)(
    {
      onopentagname(name) {
        const element = { name, children: [] };
        add(element);
        open.push(element);
      },
      onattribute: (name, value) => addValue(name, value, parser.startIndex + name.length),
      ontext: (content) => addValue('', content.trim(), parser.startIndex),
      onclosetag: () => void (open.length > 1 && open.pop()),
    },
    { xmlMode: true, decodeEntities: false },
  );
  parser.end(text);
  return open[0]?.children;
}

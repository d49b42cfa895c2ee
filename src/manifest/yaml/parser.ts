// The libraries follow the YAML specification; Helm follows go-yaml, which accepts more and merges differently.
// This reader follows go-yaml, and is tested against real Helm. docs/architecture.md has the reasons.
import { isObject, type Json, type JsonObject, setOwn } from '../../core/json.ts';
import { formatBytes, LIMITS } from '../../core/limits.ts';
import { mapKeyText, resolvePlain, resolveTagged } from './resolve.ts';
import { Scanner } from './scanner.ts';

interface Properties {
  anchor?: string;
  tag?: string;
}
/** How much of the limits the documents of one file have used so far. */
interface Budget {
  expanded: number;
  values: number;
}
interface Anchored {
  value: Json;
  characters: number;
  depth: number;
}

const NAME = /[\w-]+/y;
const TAG = /!<[^>\s]*>|![^\s{}]*/y;
const WORD = /[A-Za-z][\w./-]*/.source;
const WORD_BEFORE_COLON = new RegExp(`${WORD}(?=:[ \n])`, 'y');
const ONE_LINE_SCALAR = /([\w/$(][^\s:]*(?:(?::(?=\S)| (?=[^\s#:]))[^\s:]*)*)|"([^"\\\n]*)"/.source;
const NEXT_INDENT = /\n( *)(?=[^\s#])/.source;
/** `word: scalar`, or `word:` above another `word:`. */
const COMMON_ENTRY = new RegExp(`(${WORD}):(?: (?:${ONE_LINE_SCALAR})|(?=\n *${WORD}:[ \n]))${NEXT_INDENT}`, 'y');
const COMMON_ITEM = new RegExp(`- (?:${ONE_LINE_SCALAR})${NEXT_INDENT}`, 'y');
const DASH_BEFORE_KEY = new RegExp(`- (?=${WORD}:[ \n])`, 'y');
const CANNOT_START_PLAIN = ',]}%@`|>';
const MERGE = Symbol('<<');
type Key = string | typeof MERGE;

export class Parser {
  readonly scanner: Scanner;
  private readonly onDuplicateKey: (key: string) => void;
  private readonly anchors = new Map<string, Anchored>();
  private readonly budget: Budget;
  private readonly resolve: typeof resolvePlain;
  private depth = 0;
  private deepest = 0;
  /** The text of the last inline node, if it was a plain scalar. */
  private plain: string | undefined;
  /** Maps that use `<<`. Overriding a key is intended there, so it gives no warning. */
  private merged: Set<JsonObject> | undefined;

  constructor(
    text: string,
    firstLine: () => number,
    budget: Budget,
    onDuplicateKey: (key: string) => void,
    resolve = resolvePlain,
  ) {
    this.resolve = resolve;
    this.scanner = new Scanner(text, firstLine);
    this.budget = budget;
    this.onDuplicateKey = onDuplicateKey;
  }

  root(): Json {
    const value = this.blockNode(-1, false);
    this.scanner.skipToToken();
    return value;
  }

  private blockNode(parentIndent: number, isMappingValue: boolean, outer?: Properties): Json {
    const { scanner } = this;
    scanner.skipToToken();
    const { column, atLineStart, position } = scanner;
    if (scanner.atEnd || (atLineStart && column <= parentIndent)) {
      if (isMappingValue && column === parentIndent && scanner.atIndicator('-')) return this.blockSequence(column);
      return outer?.tag ? resolveTagged(outer.tag, '') : null;
    }
    const mayOpenBlock = atLineStart || !isMappingValue;
    const properties = this.properties();
    if (properties && '\n#'.includes(scanner.current)) {
      if (outer) scanner.fail('a value has more than one anchor or tag');
      return this.anchored(properties, () => this.blockNode(parentIndent, isMappingValue, properties));
    }
    const tag = properties?.tag ?? outer?.tag;
    if (scanner.current === '|' || scanner.current === '>') {
      return this.anchored(properties, () => this.tagged(tag, scanner.blockScalar(parentIndent)));
    }
    if (scanner.atIndicator('-') || scanner.atIndicator('?')) {
      if (!mayOpenBlock) scanner.fail('a list or map must start on a line of its own');
      return scanner.current === '-' ? this.blockSequence(column) : this.blockMapping(column);
    }
    const { lineStart } = scanner;
    const value = properties
      ? this.anchored(properties, () => this.inlineNode(tag, parentIndent, false))
      : this.inlineNode(tag, parentIndent, false);
    scanner.skipBlanks();
    if (!scanner.atIndicator(':')) return value;
    if (!mayOpenBlock || scanner.lineStart !== lineStart) {
      scanner.fail('a ": " stands where no key can; check the indentation, or quote the value');
    }
    if (!outer?.tag) return this.blockMapping(column, this.toKey(value));
    // The tag on the line above was the map's, not its first key's.
    scanner.position = position;
    return this.blockMapping(column);
  }

  private blockSequence(indent: number): Json[] {
    const { scanner } = this;
    const items: Json[] = [];
    this.enter();
    do {
      if (this.commonItem(items, indent)) continue;
      scanner.position++;
      items.push(this.blockNode(indent, false));
    } while (this.continuesAt(indent) && scanner.atIndicator('-'));
    this.depth--;
    return items;
  }

  private blockMapping(indent: number, firstKey?: Key): JsonObject {
    const { scanner } = this;
    const mapping: JsonObject = {};
    this.enter();
    let key = firstKey;
    do {
      if (key === undefined && this.commonEntry(mapping, indent)) continue;
      if (key === undefined && scanner.atIndicator('?')) {
        this.explicitEntry(mapping, indent);
        continue;
      }
      key ??= this.blockKey();
      scanner.position++;
      this.assign(mapping, key, this.blockNode(indent, true));
      key = undefined;
    } while (this.continuesAt(indent));
    this.depth--;
    return mapping;
  }

  // `commonEntry` and `commonItem` are a speed-up. They read the usual lines of a manifest with one pattern each, and
  // give false for any other line.
  private commonEntry(mapping: JsonObject, indent: number): boolean {
    const line = this.scanner.match(COMMON_ENTRY);
    if (!line) return false;
    const nextIndent = (line[4] as string).length;
    const scalar = line[2] === undefined ? line[3] : this.resolve(line[2]);
    if (nextIndent > indent !== (scalar === undefined)) return false;
    const key = this.toKey(this.resolve(line[1] as string));
    this.countNode();
    if (scalar !== undefined) {
      this.countNode();
      this.assign(mapping, key, scalar);
    }
    this.scanner.skipLine(line[0], nextIndent);
    if (scalar === undefined) this.assign(mapping, key, this.blockMapping(nextIndent));
    return true;
  }

  private commonItem(items: Json[], indent: number): boolean {
    const { scanner } = this;
    if (scanner.take(DASH_BEFORE_KEY)) {
      items.push(this.blockMapping(scanner.column));
      return true;
    }
    const line = scanner.match(COMMON_ITEM);
    if (!line || (line[3] as string).length > indent) return false;
    this.countNode();
    items.push(line[2] ?? this.resolve(line[1] as string));
    scanner.skipLine(line[0], (line[3] as string).length);
    return true;
  }

  private blockKey(): Key {
    const { scanner } = this;
    const word = scanner.take(WORD_BEFORE_COLON);
    if (word) {
      this.countNode();
      return this.toKey(this.resolve(word));
    }
    if (scanner.atIndicator('-')) scanner.fail('a list item stands where a key was expected; check the indentation');
    const properties = this.properties();
    const key = properties
      ? this.anchored(properties, () => this.inlineNode(properties.tag, Number.POSITIVE_INFINITY, false))
      : this.inlineNode(undefined, Number.POSITIVE_INFINITY, false);
    scanner.skipBlanks();
    if (!scanner.atIndicator(':')) scanner.fail('expected "key: value"');
    return this.toKey(key);
  }

  private explicitEntry(mapping: JsonObject, indent: number): void {
    const { scanner } = this;
    scanner.position++;
    const key = this.toKey(this.blockNode(indent, false));
    const hasValue = this.continuesAt(indent) && scanner.atIndicator(':');
    if (hasValue) scanner.position++;
    this.assign(mapping, key, hasValue ? this.blockNode(indent, false) : null);
  }

  private continuesAt(indent: number): boolean {
    const { scanner } = this;
    scanner.skipToToken();
    if (scanner.atEnd) return false;
    if (!scanner.atLineStart) scanner.fail('unexpected text after a value');
    if (scanner.column > indent) scanner.fail('this line is indented more than its neighbours');
    return scanner.column === indent;
  }

  private inlineNode(tag: string | undefined, parentIndent: number, inFlow: boolean): Json {
    const { scanner } = this;
    const first = scanner.current;
    this.plain = undefined;
    if (first === '"' || first === "'") return this.tagged(tag, scanner.quoted());
    if (first === '[') return this.flowSequence();
    if (first === '{') return this.flowMapping();
    if (first === '*') return this.alias();
    if (CANNOT_START_PLAIN.includes(first)) scanner.fail(`a value cannot start with "${first}"; quote it`);
    let text = scanner.plainLine(inFlow);
    if (scanner.current !== ':') text = scanner.continuePlain(text, parentIndent, inFlow);
    if (tag) return resolveTagged(tag, text);
    this.plain = text;
    const value = this.resolve(text);
    if (typeof value === 'number' && !Number.isFinite(value)) scanner.fail('JSON has no infinity or NaN; quote it');
    return value;
  }

  private flowSequence(): Json[] {
    const items: Json[] = [];
    this.flowEntries(']', (first) => {
      if (this.scanner.current !== ':') return void items.push(first);
      const pair: JsonObject = {};
      this.flowPair(pair, first);
      items.push(pair);
    });
    return items;
  }

  private flowMapping(): JsonObject {
    const mapping: JsonObject = {};
    this.flowEntries('}', (key) => this.flowPair(mapping, key));
    return mapping;
  }

  private flowPair(mapping: JsonObject, keyNode: Json): void {
    const key = this.toKey(keyNode);
    const hasValue = this.scanner.current === ':';
    if (hasValue) this.scanner.position++;
    this.assign(mapping, key, hasValue ? this.flowNode() : null);
  }

  private flowEntries(closing: string, onEntry: (first: Json) => void): void {
    const { scanner } = this;
    const opened = scanner.position;
    this.enter();
    do {
      scanner.position++;
      scanner.skipToToken(true);
      if (scanner.current === closing || scanner.atEnd) break;
      if (scanner.current === ',') scanner.fail('a comma stands where a value was expected');
      if (scanner.current === '?') scanner.position++;
      onEntry(this.flowNode());
    } while (scanner.current === ',');
    if (scanner.current !== closing) {
      if (scanner.atEnd) scanner.position = opened;
      scanner.fail(`expected "," or "${closing}"`);
    }
    scanner.position++;
    this.plain = undefined;
    this.depth--;
  }

  private flowNode(): Json {
    const { scanner } = this;
    scanner.skipToToken(true);
    const properties = this.properties();
    scanner.skipToToken(true);
    const tag = properties?.tag;
    const value = this.anchored(properties, () => {
      if (!',]}'.includes(scanner.current)) return this.inlineNode(tag, -1, true);
      return tag ? resolveTagged(tag, '') : null;
    });
    scanner.skipToToken(true);
    return value;
  }

  private countNode(): void {
    if (++this.budget.values > LIMITS.values)
      this.scanner.fail(`more keys and values than the limit of ${LIMITS.values}`);
  }

  /** Reads a node's anchor and tag. Every node but a plain key starts here, so this also counts nodes. */
  private properties(): Properties | undefined {
    const { scanner } = this;
    this.countNode();
    let found: Properties | undefined;
    while (scanner.current === '&' || scanner.current === '!') {
      found ??= {};
      if (scanner.current === '!') found.tag = scanner.take(TAG);
      else found.anchor = this.anchorName();
      scanner.skipBlanks();
    }
    return found;
  }

  private anchorName(): string {
    this.scanner.position++;
    return this.scanner.take(NAME) || this.scanner.fail('a value that starts with * or & must be quoted');
  }

  private tagged(tag: string | undefined, text: string): Json {
    return tag ? resolveTagged(tag, text) : text;
  }

  private anchored(properties: Properties | undefined, parse: () => Json): Json {
    if (!properties?.anchor) return parse();
    const start = this.scanner.position + this.budget.expanded;
    const deepestBefore = this.deepest;
    this.deepest = this.depth;
    const value = parse();
    const characters = this.scanner.position + this.budget.expanded - start;
    this.anchors.set(properties.anchor, { value, characters, depth: this.deepest - this.depth });
    this.deepest = Math.max(this.deepest, deepestBefore);
    return value;
  }

  private alias(): Json {
    const target = this.anchors.get(this.anchorName()) ?? this.scanner.fail('an alias names no earlier anchor');
    this.budget.expanded += target.characters;
    if (this.budget.expanded > LIMITS.aliasExpansionCharacters) {
      this.scanner.fail(`aliases expand beyond the limit of ${formatBytes(LIMITS.aliasExpansionCharacters)}`);
    }
    this.reach(this.depth + target.depth);
    return target.value;
  }

  private enter(): void {
    this.reach(++this.depth);
  }

  private reach(depth: number): void {
    if (depth > LIMITS.nesting) this.scanner.fail(`nested deeper than the limit of ${LIMITS.nesting} levels`);
    if (depth > this.deepest) this.deepest = depth;
  }

  private toKey(node: Json): Key {
    if (typeof node === 'string') return node === '<<' && this.plain === '<<' ? MERGE : node;
    if (typeof node !== 'object') return mapKeyText(node);
    return this.scanner.fail('a key must be text, a number or a boolean; is this a template that was not rendered?');
  }

  private assign(mapping: JsonObject, key: Key, value: Json): void {
    if (key !== MERGE) {
      if (Object.hasOwn(mapping, key) && !this.merged?.has(mapping)) this.onDuplicateKey(key);
      setOwn(mapping, key, value);
      return;
    }
    // Unlike the YAML merge rule, a merge also replaces the keys written before it.
    this.merged ??= new Set();
    this.merged.add(mapping);
    for (const source of Array.isArray(value) ? value.toReversed() : [value]) {
      const entries = isObject(source) ? source : this.scanner.fail('"<<" needs a map or a list of maps');
      for (const [name, item] of Object.entries(entries)) setOwn(mapping, name, item ?? null);
    }
  }
}

// Goes through a template as Helm would, but takes every branch, and notes which values it meets.
import { cached } from '../../core/collections.ts';
import { pathKey, type ValuePath } from '../assignments.ts';
import { ANY_KEY, anyOf, COMPUTED, combinedTexts, type Flow, memberOf, textFlow, textsOf, valuesIn } from './flow.ts';
import { type Reader, readAll, templateFunction } from './functions.ts';
import type { Branch, Pipeline, TemplateNode, Term } from './syntax.ts';

/** How a template uses one value. */
export interface Read {
  /** May hold `ANY_KEY`. */
  path: ValuePath;
  /** The value is printed or computed with, and so all below it is read. */
  isWhole?: boolean;
  /** The value goes through `toYaml` or the like, and so may be a map or a list. */
  isSerialized?: boolean;
  /** A loop counts up to the value. */
  isCounted?: boolean;
  isTested?: boolean;
  isRanged?: boolean;
  /** The texts that the value is compared with. */
  options: Set<string>;
  /** The template's literal text just before the value is printed, and inside a branch that tests it. */
  nearby: Set<string>;
}

/** The named templates and the files that `include` can reach. */
export type Definitions = (name: string) => TemplateNode[] | undefined;

/** Variables by name, and `.`. An inner scope inherits from the outer, and shares its variables. */
type Scope = Record<string, Variable>;
type Variable = { flow: Flow };

const NEARBY_CHARACTERS = 400;
// Past these limits, the values at hand count as read, and are not followed further.
const MOST_CALLS = 20_000;
const MOST_POSSIBILITIES = 200;
const NOTHING = textFlow('');
// The methods of `.Values`.
const DOTTED_LOOKUPS = new Set(['Table', 'PathValue']);
const WHOLE_VIEWS = new Set(['AsMap', 'YAML']);

export class TemplateWalk implements Reader {
  readonly reads = new Map<string, Read>();
  /** What `tpl` was given as `.`. */
  tplContexts: Flow = [];
  /** Quoted texts that are templates themselves. */
  readonly quotedTemplates = new Set<string>();
  private readonly definitions: Definitions;
  private readonly calling = new Set<string>();
  /** In the order in which they were made, so that a branch can be taken back. */
  private readonly assignments: { variable: Variable; before: Flow }[] = [];
  private calls = 0;
  private nearby = '';

  constructor(definitions: Definitions) {
    this.definitions = definitions;
  }

  /** Gives what the template may print. */
  run(nodes: TemplateNode[], context: Flow): Flow {
    return this.block(nodes, { '.': { flow: context }, $: { flow: context } });
  }

  readWhole(flows: Flow[], how?: Pick<Read, 'isSerialized' | 'isCounted'>): void {
    for (const path of valuesIn(flows.flat())) Object.assign(this.note(path), { isWhole: true }, how);
  }

  test(flows: Flow[], options: string[] = []): void {
    for (const one of flows.flat()) {
      if (one.kind === 'dict') this.test([one.merged.filter(({ kind }) => kind === 'value')]);
      if (one.kind !== 'value') continue;
      const read = this.note(one.path);
      read.isTested = true;
      for (const option of options) read.options.add(option);
    }
  }

  private note(path: ValuePath): Read {
    const read = cached(this.reads, pathKey(path), (): Read => ({ path, options: new Set(), nearby: new Set() }));
    read.nearby.add(this.nearby);
    return read;
  }

  private block(nodes: TemplateNode[], scope: Scope): Flow {
    return combinedTexts(
      nodes.map((node) => this.node(node, scope)),
      (texts) => texts.join(''),
    );
  }

  private node(node: TemplateNode, scope: Scope): Flow {
    if (node.kind === 'text') {
      if (/\w/.test(node.text))
        this.nearby = node.text.slice(-NEARBY_CHARACTERS).trim().split('\n').slice(-2).join('\n');
      return textFlow(node.text);
    }
    if (node.kind !== 'action') return this.branch(node, Object.create(scope));
    const flow = this.pipeline(node.pipeline, scope);
    if (node.pipeline.variables.length > 0) return NOTHING;
    this.readWhole([flow]);
    return textsOf(flow) ? flow : COMPUTED;
  }

  private branch(node: Branch, scope: Scope): Flow {
    const before = this.nearby;
    this.nearby = textWithin([node]).slice(0, NEARBY_CHARACTERS) || before;
    const flow = this.pipeline(node.pipeline, scope);
    this.test([flow]);
    this.nearby = before;
    const inner = Object.assign(Object.create(scope), node.kind === 'with' && { '.': { flow } });
    const otherwise = () => this.block(node.otherwise, Object.create(scope));
    if (node.kind !== 'range') return this.either([() => this.block(node.body, inner), otherwise]);
    const isNeverEmpty = flow.every((one) => one.kind === 'list' && !one.isShuffled && one.items.length > 0);
    return this.either([...this.loops(node, flow, scope), ...(isNeverEmpty && flow.length > 0 ? [] : [otherwise])]);
  }

  /** One way through the loop for each list that is known, and one for all else. */
  private loops({ pipeline: { variables }, body }: Branch, collection: Flow, scope: Scope): (() => Flow)[] {
    const round = (item: Flow) => {
      const inner: Scope = Object.assign(Object.create(scope), { '.': { flow: item } });
      for (const name of variables) inner[name] = { flow: name === variables.at(-1) ? item : COMPUTED };
      return this.block(body, inner);
    };
    const printedBy = (rounds: Flow[]) => (rounds.every((flow) => textsOf(flow)?.join('') === '') ? NOTHING : COMPUTED);
    const isKnown = (one: Flow[number]) => one.kind === 'list' && !one.isShuffled && !mayBreak(body);
    const known = collection.flatMap((one) =>
      one.kind === 'list' && isKnown(one) ? () => printedBy(one.items.map(round)) : [],
    );
    const rest = collection.filter((one) => !isKnown(one));
    const anyRounds = () => {
      const [item, start] = [memberOf(rest, ANY_KEY), this.assignments.length];
      for (const one of rest) if (one.kind === 'value') this.note(one.path).isRanged = true;
      this.test([item]);
      const rounds = [round(item)];
      // What one round assigns, the next may read. A round that ends early leaves any of its assignments.
      const made = this.assignments.slice(start);
      for (const { variable, before } of made) this.assign(variable, anyOf([variable.flow, before]));
      return printedBy(made.length > 0 ? [...rounds, this.either([() => round(item), () => NOTHING])] : rounds);
    };
    return rest.length > 0 || known.length === 0 ? [...known, anyRounds] : known;
  }

  /** Takes each way from the same start. Afterwards a variable may be what any of them made it. */
  private either(ways: (() => Flow)[]): Flow {
    const start = this.assignments.length;
    const ends = ways.map((way) => {
      const printed = way();
      const made = this.assignments.splice(start);
      const flows = new Map(made.map(({ variable }) => [variable, variable.flow]));
      for (const { variable, before } of made.reverse()) variable.flow = before;
      return { printed, flows };
    });
    for (const variable of new Set(ends.flatMap(({ flows }) => [...flows.keys()])))
      this.assign(variable, anyOf(ends.map(({ flows }) => flows.get(variable) ?? variable.flow)));
    return anyOf(ends.map(({ printed }) => printed));
  }

  private assign(variable: Variable, flow: Flow): void {
    this.assignments.push({ variable, before: variable.flow });
    variable.flow = flow;
  }

  private pipeline({ variables, reassigns, commands }: Pipeline, scope: Scope): Flow {
    const result =
      commands.reduce<Flow | undefined>((piped, terms) => this.command(terms, piped, scope), undefined) ?? [];
    const flow = result.length > MOST_POSSIBILITIES ? readAll([result], this) : result;
    for (const name of variables) {
      const variable = reassigns ? scope[name] : undefined;
      if (variable) this.assign(variable, flow);
      else scope[name] = { flow };
    }
    return flow;
  }

  private command([first, ...rest]: Term[], piped: Flow | undefined, scope: Scope): Flow {
    const args = [...rest.map((term) => this.term(term, scope)), ...(piped ? [piped] : [])];
    if (first?.kind !== 'word') {
      if (first?.kind === 'chain' && args[0] && DOTTED_LOOKUPS.has(first.fields.at(-1) ?? '')) {
        const values = this.term({ ...first, fields: first.fields.slice(0, -1) }, scope);
        const found = textsOf(args[0])?.map((key) =>
          key.split('.').reduce((flow, field) => memberOf(flow, field), values),
        );
        return found ? anyOf(found) : readAll([values, ...args], this);
      }
      // With arguments, it is a method such as `.Files.Get`.
      const flow = first ? this.term(first, scope) : [];
      return args.length > 0 ? readAll([flow, ...args], this) : flow;
    }
    const [subject = [], context = []] = args;
    if (first.word === 'include') return this.include(subject, context);
    if (first.word !== 'tpl') return templateFunction(first.word)(args, this);
    this.tplContexts = anyOf([this.tplContexts, context]);
    return readAll([subject], this);
  }

  private term(term: Term, scope: Scope): Flow {
    if (term.kind === 'text' && term.text.includes('{{')) this.quotedTemplates.add(term.text);
    if (term.kind === 'text') return textFlow(term.text);
    if (term.kind === 'word')
      return /^\d+$/.test(term.word) ? textFlow(term.word) : templateFunction(term.word)([], this);
    const base = typeof term.base === 'string' ? (scope[term.base]?.flow ?? []) : this.pipeline(term.base, scope);
    return term.fields.reduce((flow, field) => (WHOLE_VIEWS.has(field) ? flow : memberOf(flow, field)), base);
  }

  /** Where the template is not known, or calls itself, all that it is given counts as read. */
  private include(name: Flow, context: Flow): Flow {
    const names = textsOf(name);
    if (!names || this.calls++ > MOST_CALLS) return readAll([name, context], this);
    return anyOf(
      names.map((called) => {
        if (this.calling.has(called)) return readAll([context], this);
        this.calling.add(called);
        const start = this.assignments.length;
        const printed = this.run(this.definitions(called) ?? [], context);
        this.assignments.length = start;
        this.calling.delete(called);
        return printed;
      }),
    );
  }
}

function mayBreak(nodes: TemplateNode[]): boolean {
  return nodes.some((node) => {
    if (node.kind === 'text') return false;
    if (node.kind !== 'action') return mayBreak(node.body) || mayBreak(node.otherwise);
    const [first] = node.pipeline.commands[0] ?? [];
    return first?.kind === 'word' && (first.word === 'break' || first.word === 'continue');
  });
}

const textsWithin = new WeakMap<Branch, string>();

function textWithin(nodes: TemplateNode[]): string {
  const pieces = nodes.map((node) => {
    if (node.kind === 'text' || node.kind === 'action') return node.kind === 'text' ? node.text : ' ';
    if (!textsWithin.has(node))
      textsWithin.set(node, textWithin([...node.body, ...node.otherwise]).replace(/\s+/g, ' '));
    return textsWithin.get(node);
  });
  return pieces.join('').trim();
}

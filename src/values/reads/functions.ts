// What Helm's template functions do with their arguments. One that is not here reads all of them whole.
import {
  ANY_KEY,
  anyOf,
  COMPUTED,
  combinedTexts,
  dictFlow,
  type Flow,
  listFlow,
  memberAt,
  memberOf,
  textFlow,
  textsOf,
} from './flow.ts';

export interface Reader {
  /** Notes that these expressions are read, with everything in them. */
  readWhole(flows: Flow[], how?: { isSerialized?: boolean; isCounted?: boolean }): void;
  /** Notes that these expressions are only tested: for being set, for their type, or against one of `options`. */
  test(flows: Flow[], options?: string[]): void;
}

type TemplateFunction = (args: Flow[], reader: Reader) => Flow;

export const readAll: TemplateFunction = (args, reader) => {
  reader.readWhole(args);
  return COMPUTED;
};

const serialize: TemplateFunction = (args, reader) => {
  reader.readWhole(args, { isSerialized: true });
  return COMPUTED;
};
/** The same content, though no item of a list is sure of its position any more. */
const passOn: TemplateFunction = (args) =>
  anyOf(args).map((one) => (one.kind === 'list' ? { ...one, isShuffled: true } : one));
const passOnFirst: TemplateFunction = ([first = [], ...rest], reader) => {
  reader.readWhole(rest);
  return passOn([first], reader);
};
const choose: TemplateFunction = (args, reader) => {
  reader.test(args);
  return anyOf(args);
};
const test: TemplateFunction = (args, reader) => {
  reader.test(args);
  return COMPUTED;
};
const compare: TemplateFunction = (args, reader) => {
  const options = args.flat().flatMap((one) => (one.kind === 'list' ? one.items : [[one]]));
  reader.test(
    args,
    options.flatMap((option) => textsOf(option) ?? []),
  );
  return readAll(args, reader);
};
const index: TemplateFunction = ([container = [], ...keys], reader) => {
  reader.readWhole(keys);
  return keys.reduce(memberAt, container);
};
const asText =
  (combine: (texts: string[]) => string): TemplateFunction =>
  (args, reader) => {
    reader.readWhole(args);
    return combinedTexts(args, combine);
  };

/** `set` and `merge` change their first argument. What they put into a value may be read under that value's name. */
function store(target: Flow, content: Flow, reader: Reader): Flow {
  for (const one of target) {
    if (one.kind === 'dict') one.merged = anyOf([one.merged, content]);
    else reader.readWhole([content]);
  }
  return target;
}

const dict: TemplateFunction = (args, reader) => {
  const members = new Map<string, Flow>();
  for (let at = 0; at < args.length; at += 2) {
    reader.readWhole(args.slice(at, at + 1));
    for (const key of textsOf(args[at] ?? []) ?? [ANY_KEY])
      members.set(key, anyOf([members.get(key) ?? [], args[at + 1] ?? []]));
  }
  return dictFlow(members);
};

const BY_NAMES: Record<string, TemplateFunction> = {
  'default coalesce and or required': choose,
  'not empty kindIs kindOf typeIs typeIsLike typeOf': test,
  'eq ne has': compare,
  'concat compact uniq reverse rest initial': passOn,
  'omit unset without slice': passOnFirst,
  'toYaml toYamlPretty toJson toPrettyJson toRawJson toToml': serialize,
  'index get': index,
  'int int64 atoi add add1 sub mul max min': (args, reader) => [
    ...args.flat().filter(({ kind }) => kind === 'value'),
    ...readAll(args, reader),
  ],
  'until untilStep seq': (args, reader) => {
    reader.readWhole(args, { isCounted: true });
    return COMPUTED;
  },
  dict,
  'list tuple': listFlow,
  'append prepend push': ([list = [], item = []], reader) => passOn([list, listFlow([item])], reader),
  'first last': ([list = []]) => memberOf(list, ANY_KEY),
  values: ([map = []]) => listFlow([memberOf(map, ANY_KEY)]),
  deepCopy: ([original = []]) => (original.some(({ kind }) => kind === 'value') ? dictFlow([], original) : original),
  ternary: ([ifTrue = [], ifFalse = [], condition = []], reader) => {
    reader.test([condition]);
    return anyOf([ifTrue, ifFalse]);
  },
  hasKey: (args, reader) => test([index(args, reader)], reader),
  pick: ([map = [], ...keys], reader) =>
    dict(
      keys.flatMap((key) => [key, memberAt(map, key)]),
      reader,
    ),
  pluck: ([key = [], ...maps], reader) => listFlow([index([anyOf(maps), key], reader)]),
  dig: (args, reader) => choose([index([args.at(-1) ?? [], ...args.slice(0, -2)], reader), args.at(-2) ?? []], reader),
  set: ([target = [], ...member], reader) => store(target, dict(member, reader), reader),
  'merge mergeOverwrite': ([target = [], ...sources], reader) => store(target, anyOf(sources), reader),
  // Keys and the names of templates are often put together.
  'print toString': asText((texts) => texts.join('')),
  trim: asText(([text = '']) => text.trim()),
  printf: (args, reader) =>
    textsOf(args[0] ?? [])?.some((format) => /%[^sv]/.test(format))
      ? readAll(args, reader)
      : asText(([format = '', ...rest]) => format.replace(/%[sv]/g, () => rest.shift() ?? ''))(args, reader),
  'split splitList': (args, reader) => {
    const [separators, texts] = args.map(textsOf);
    if (separators?.length !== 1 || !texts) return readAll(args, reader);
    return texts.flatMap((text) => listFlow(text.split(separators[0] as string).map(textFlow)));
  },
};

const FUNCTIONS = new Map(
  Object.entries(BY_NAMES).flatMap(([names, call]) => names.split(' ').map((name) => [name, call] as const)),
);

export function templateFunction(name: string): TemplateFunction {
  return FUNCTIONS.get(name.replace(/^must(.)/, (_, initial: string) => initial.toLowerCase())) ?? readAll;
}

// Recognizes the DNS names of Services in what a program is told.
import { linesInForce, type Settings, settingsInFile } from './settings.ts';

export interface Call {
  name: string;
  /** Absent for the caller's own namespace. */
  namespace?: string;
  port?: string;
  /** Without a `port`: the one that the URL's scheme stands for. */
  impliedPort?: string;
  /** The host is one pod under the Service, which must be headless for that. */
  isToPod?: boolean;
}

const NAMES_HOST = /(host(name)?|addr(ess)?|server|ur[li]|endpoint)(e?s)?([-_.]?\d{1,3})?$/i;
/** These settings list hosts that the program does not call. */
const ONLY_LISTS_HOSTS = /no_?proxy|allowed|trusted/i;

const PORT_OF_SCHEME = new Map(
  Object.entries({
    http: 80,
    ws: 80,
    https: 443,
    wss: 443,
    amqp: 5672,
    mongodb: 27017,
    mysql: 3306,
    nats: 4222,
    postgres: 5432,
    postgresql: 5432,
    redis: 6379,
  }),
);

/** What a host may mean. A short name is also an ordinary word, so it counts only if it `standsAsHost`. */
function callsTo(host: string, standsAsHost: boolean, port?: string): Call[] {
  const labels = host.toLowerCase().split('.').filter(Boolean);
  const [first = '', second = '', third] = labels;
  const svc = labels.indexOf('svc', 2);
  if (svc > 0) return [{ name: labels[svc - 2] ?? '', namespace: labels[svc - 1], port, isToPod: svc === 3 }];
  if (labels.length === 1) return standsAsHost ? [{ name: first, port }] : [];
  const mayBePod = labels.length <= 3 && (standsAsHost || /-\d+$/.test(first));
  return [
    ...(labels.length === 2 ? [{ name: first, namespace: second, port }] : []),
    ...(mayBePod ? [{ name: second, namespace: third, port, isToPod: true }] : []),
  ];
}

export function callsInText(text: string): Call[] {
  // The user in a URL often has the Service's name.
  const plain = linesInForce(text)
    .join('\n')
    .replace(/:\/\/[^\s/@]*@/g, '://');
  return [...plain.matchAll(/[\w.-]+/g)].flatMap(({ 0: word, index }) => {
    const before = plain.slice(Math.max(0, index - 3), index);
    const after = plain.slice(index + word.length, index + word.length + 8);
    const followsScheme = before === '://' || before.endsWith('@');
    const isPathOrKey = /[/$]$/.test(before) || /^ *=|^"?:\s/.test(after);
    const port = /^:(\d{2,5})(?![\w.@-])/.exec(after)?.[1];
    if (isPathOrKey && !followsScheme) return [];
    const scheme = after.startsWith(':')
      ? undefined
      : /([a-z]+):\/\/$/.exec(plain.slice(Math.max(0, index - 16), index))?.[1];
    const impliedPort = PORT_OF_SCHEME.get(scheme ?? '')?.toString();
    return callsTo(word, followsScheme || port !== undefined, port).map((call) =>
      impliedPort ? { ...call, impliedPort } : call,
    );
  });
}

/** `others` may hold the port, as `DB_PORT` does for `DB_HOST`. */
function callsInWholeValue(name: string, value: string, others: (name: string) => string | undefined): Call[] {
  if (!NAMES_HOST.test(name) || !/^[\w.-]+$/.test(value)) return [];
  const port = others(name.replace(/HOST$/, 'PORT').replace(/host$/, 'port').replace(/Host$/, 'Port'));
  return callsTo(value, true, port?.match(/^\d+$/)?.[0]);
}

/** The calls in one of `settings`: a variable, a flag, or a ConfigMap's key, which may hold a whole file. */
export function callsInSetting(name: string, settings: Settings): Call[] {
  if (ONLY_LISTS_HOSTS.test(name)) return [];
  const text = settings.get(name) ?? '';
  const inFile = settingsInFile(text);
  return [
    ...callsInText(text),
    ...callsInWholeValue(name, text, (other) => settings.get(other)),
    ...[...inFile].flatMap(([key, values]) =>
      values.flatMap((value) => callsInWholeValue(key, value, (other) => inFile.get(other)?.at(-1))),
    ),
  ];
}

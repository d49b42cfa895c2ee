// What the name of a key, a variable or a flag says about its value.

/** `secret`: the value is one, unless it plainly is none. `suspect`: only if it does not look like a setting. */
export type Sensitivity = 'secret' | 'suspect' | 'none';

/** Any prefix may be glued to `pass`, as in `PGPASS`, but for those that make an English word of it. */
const PASSWORD =
  /(passw(o?r)?ds?|pss?wd|passphrases?|mnemonics?|passcode|masterauth|[a-z\d](?<!by|com|over|under|sur|tres|multi|single|first|second|high|low|band|all|render|one|two)pass|[a-z\d]{2}(?<!old)pwd?)$/;
const KINDS_OF_KEY = [
  'api|access|private|secret|licen[sc]e|encryption|signing|master|account|client|routing|integration|shared|service',
  'auth|app|admin|session|cookie|hmac|jwt|fernet|unseal|recovery|subscription|write|ingest|tls|ssl|ssh|gossip|cipher',
  'crypto?|aes|psk|sas|priv|seal|otp|wallet|deploy|webhook|join|registration|enroll?(ment)?|activation|consumer|application|security',
].join('|');
const SECRET = new RegExp(
  `(secret|token|credentials?|authorization|(${KINDS_OF_KEY})keys?|secretkeybase|connectionstring|erlangcookie)$`,
);
const SHORT_SECRET = /^(pass|pwd|pw|psk|pin|pincode|t?otp|salt|pepper|p12|pfx|jks|keytab)$/;
/** Ordinary words that name a credential only at the end of a name, or after certain others. `_` parts the words. */
const SECRET_PHRASE = new RegExp(
  `(^|_)(${[
    'snmp\\w*community(_?strings?)?|community_?strings?|(ro|rw|read|write|trap)_?community|auths_\\w+_community',
    '(wallet|hd|bip|t?otp|mfa|n?key|signing|crypto|encryption)_?seed|seed_?(phrase|words)',
    '(recovery|backup|secret|wallet|security|pass)_?(phrase|words)',
    '(recovery|backup|unlock|access|activation|registration|enroll?(ment)?|invite|join|licen[sc]e)_?codes?',
    '(erl|erlang|release|node|cluster|distribution|magic|rabbitmq)_?cookie|setcookie',
    '(gossip|serf|consul|nomad)_(encrypt|key)|unseal_?shares?|shared_?access_?signature|sign_key|xprv|nsec',
    '(?<=_)(pat|sas)|(?<=_)(?<!(lang|language|locale|country|name|title|text|label)_)sk',
  ].join('|')})$`,
);
const SUSPECT = /^(secrets|auth|creds|dsn|cookie|keys|signature|encrypt|bearer)$|tokens$/;
const ENDS_A_PHRASE = /^(community|seed|phrase|cookie|encrypt|pat|sas)$/;
/** Endings of names that hold a credential as often as a setting, such as `MIT` or `sha256`. */
const SUSPECT_ENDING = /^(licen[sc]e|hmac|jwt|community|pat|sas|sk|seed|nonce|entropy)$/;
/** A quick test of a whole text: each name that this file knows has one of these. */
export const MAY_NAME_A_SECRET =
  /pass|pw|pss?wd|secret|secur|token|cred|auth|key|salt|pepper|dsn|psk|pin|otp|user|login|sig|cookie|encrypt|bearer|connection|p12|pfx|jks|mnemonic|community|seed|nonce|entropy|phrase|words|code|licen|hmac|jwt|unseal|xprv|nsec|hook|(pat|sas|sk|api)(?![a-z])/i;
/** After a word such as "password", these say how the secret is encoded: `passwordHash` is still a secret. */
const NOTATION = /^(\d+|value|hash|hashed|b64|base64|hex|plain|plaintext|text|data|pem|txt)$/;
/** Words that name, locate or configure a secret without holding it. */
const QUALIFIER = new RegExp(
  `^(${[
    'names?|refs?|files?|filename|path|dir|location|url|uri|endpoint|address|host|port|namespace|selector|header|field|class|arn',
    'type|mode|method|policy|format|alg|algorithm|provider|backend|engine|issuer|audience|realm|scopes?|prefix|authentication|encryption|stdin|env|var|scheme|encoder',
    'ttl|seconds|minutes|hours|days|age|timeout|interval|period|duration|lifetime|lifespan|expiry|expiration|expires|schedule|at',
    'length|size|count|limit|attempts|iterations|rounds|enabled?|disabled?|required|version',
  ].join('|')})$`,
);
/** A variable such as `REDIS_AUTH` holds the password itself. `SSL_CLIENT_AUTH` and `USE_AUTH` hold a mode. */
const AUTH_VARIABLE = /^(?!(.*_)?(CLIENT|USE|ENABLE|DISABLE|REQUIRE|ALLOW)_)[A-Z\d_]+_AUTH$/;
/** Grafana keeps every secret of a data source or a notifier under one of these. */
const SECURE_SECTION = /secure_?(json_?data|settings)$/i;
/** Before "pass", these mean forwarding, as in nginx's `proxy_pass`. */
const NO_PASSWORD = /^(proxy|fastcgi|uwsgi|scgi|grpc|memcached)$/;
/** Before "secret", these mostly mean the name of a Kubernetes Secret. */
const NAMES_A_SECRET = /^(tls|ssl|ca|cert|auth|pull)$/;

function wordsOfName(name: string): string[] {
  const spaced = name.slice(-200).replace(/([a-z\d])([A-Z])|([A-Z])([A-Z][a-z])/g, '$1$3 $2$4');
  const words = spaced.toLowerCase().match(/[a-z][a-z\d]*|\d+/g) ?? [];
  return words.map((word) => (SHORT_SECRET.test(word) || NOTATION.test(word) ? word : word.replace(/\d+$/, '')));
}

const isQualified = (words: string[]) =>
  /^(existing|no|skip)$/.test(words[0] ?? '') || QUALIFIER.test(words.at(-1) ?? '');

export function sensitivityOf(name: string): Sensitivity {
  const words = wordsOfName(name);
  while (words.length > 1 && NOTATION.test(words.at(-1) ?? '')) words.pop();
  if (isQualified(words)) return 'none';
  // PostgreSQL's file of logins, of which only the last column is secret.
  if (/^\.?pgpass$/.test(name)) return 'suspect';
  if (SECURE_SECTION.test(name.slice(-200)) || SECRET_PHRASE.test(words.join('_'))) return 'secret';
  if (name.endsWith('_AUTH') && AUTH_VARIABLE.test(name.slice(-200))) return 'secret';
  const last = words.findLastIndex(
    (word, index) =>
      PASSWORD.test(word) ||
      (SHORT_SECRET.test(word) && !NO_PASSWORD.test(words[index - 1] ?? '')) ||
      SECRET.test(/^(keys?|base|string|cookie)$/.test(word) ? words.slice(0, index + 1).join('') : word),
  );
  if (last < 0) {
    const isSomeKey = words.length > 1 && words.at(-1) === 'key' && !words.some((word) => /^pub(lic)?$/.test(word));
    const isSuspect = SUSPECT_ENDING.test(words.at(-1) ?? '') || words.some((word) => SUSPECT.test(word));
    return isSomeKey || isSuspect ? 'suspect' : 'none';
  }
  const [noun = '', ...after] = words.slice(last);
  if (after.length === 0) return noun === 'secret' && NAMES_A_SECRET.test(words[last - 1] ?? '') ? 'suspect' : 'secret';
  return PASSWORD.test(noun) && !after.some((word) => QUALIFIER.test(word) || word === 'key') ? 'secret' : 'suspect';
}

/** For a value that lies under all these names, outermost first. */
export function sensitivityUnder(names: string[]): Sensitivity {
  let sensitivity: Sensitivity = 'none';
  let holdsSecrets = false;
  let above = '';
  for (const name of names.filter(Boolean)) {
    // Values spell `SNMP_COMMUNITY` as `snmp.community`.
    const endsPhrase = ENDS_A_PHRASE.test(name) && SECRET_PHRASE.test(wordsOfName(`${above}.${name}`).join('_'));
    const own = endsPhrase ? 'secret' : sensitivityOf(name);
    above = `${above}.${name}`.slice(-200);
    if (isQualified(wordsOfName(name))) [sensitivity, holdsSecrets] = ['none', false];
    else if (
      own === 'secret' ||
      (holdsSecrets && name !== 'key' && !namesAnIdentity(name)) ||
      (name === 'value' && sensitivity === 'secret')
    )
      sensitivity = 'secret';
    else if (own === 'suspect' || sensitivity !== 'none') sensitivity = 'suspect';
    // Keys under "secret" are the settings of a Kubernetes Secret, and not secrets themselves.
    holdsSecrets ||= (own === 'secret' && !/secret$/i.test(name)) || /^(tokens|creds)$/i.test(name);
  }
  return sensitivity;
}

/** A name such as `ADMIN_USERS` or `SMTP_LOGIN`, whose value may pair each user with a password. */
export const namesUsers = (key: string) =>
  /(users?|logins?|userlist|userinfo|auth|creds)$/.test(wordsOfName(key).join(''));

export const namesAWebhook = (key: string) => /hook(ur[li])?$/.test(wordsOfName(key).join(''));

/** A name such as `SONAR_LOGIN` or `NETBOX_API`, which holds a token as often as a user or an address. */
export const mayNameAToken = (key: string) => /^(login|api)$/.test(wordsOfName(key).at(-1) ?? '');

export const namesAUser = (key: string) => /(^|_)(user_?name|user|login|client_id)$/.test(wordsOfName(key).join('_'));

/** Whether a Secret's key names a setting that is no secret anywhere, such as `LOG_LEVEL`. */
export function namesASetting(key: string): boolean {
  return /^(level|loglevel|port|namespace|region|type|driver|mode|format|env|environment|tz|timezone|timeout|version|scheme|protocol)$/.test(
    wordsOfName(key).at(-1) ?? '',
  );
}

export const namesAMessage = (key: string) =>
  /^(message|motd|banner|title|description)s?$/.test(wordsOfName(key).at(-1) ?? '');

/** Whether a name says what its value is for, as `EVICTION_POLICY`, `queueName` and `banner` do. `DB` does not. */
export function namesWhatItHolds(key: string): boolean {
  const words = wordsOfName(key);
  const role =
    /^(strategy|feature|flag|queue|topic|group|index|pool|image|tag|username|dbname|hostname|schema|bucket)s?$/;
  return isQualified(words) || namesASetting(key) || namesAMessage(key) || role.test(words.at(-1) ?? '');
}

/** Whether a Secret's key names a user or a place, such as `username` or `host`, and not a credential. */
export function namesAnIdentity(key: string): boolean {
  return /^(user|username|login|name|database|db|dbname|host|hostname|port|schema|region|bucket|namespace|type|driver)$/.test(
    wordsOfName(key).at(-1) ?? '',
  );
}

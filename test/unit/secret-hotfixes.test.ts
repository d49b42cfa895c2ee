// Which found values may go into a values file.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadWordLists } from '../../src/secrets/guessable-passwords.ts';
import { HeldSecrets } from '../../src/secrets/held-secrets.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { resolvedSecrets } from '../../src/values/secret-addresses.ts';
import { copiesOtherValues, doubtsIn, holdsSecret, secretsIn, vocabularyOf } from '../../src/values/secret-values.ts';

const edit = (kind, path, to) => ({ ref: { kind }, change: { path, change: 'modified', to } });
const DELETED = { ref: { kind: 'Secret' } };

for (const [name, key, edits, expected] of [
  ['a tag', 'tag', [edit('Deployment', ['image'], 'web:blue-7')], false],
  ['a word in a variable for authentication', 'REDIS_AUTH', [], true],
  ['a mode of authentication', 'SSL_CLIENT_AUTH', [], false],
  ['a password', 'password', [edit('ConfigMap', ['data', 'login'], 'blue-7')], true],
  ["what stands in a Secret's data", 'colour', [edit('Secret', ['data', 'colour'], 'Ymx1ZS03')], true],
  [
    'the name of a Secret that replaces another',
    'tlsExistingSecret',
    [edit('Pod', ['secretName'], 'blue-7'), DELETED],
    false,
  ],
]) {
  test(`${name} is ${expected ? 'a' : 'no'} secret`, () =>
    assert.equal(
      holdsSecret({ path: [key], value: edits.length > 0 ? 'blue-7' : 'horse' }, edits, {}, new Masker()),
      expected,
    ));
}

const TOKEN = 'q8Zr2LmX0pV7tKc91BnY4sWd';
const env = (client, level) => [
  { name: 'MAPS_CLIENT', value: client },
  { name: 'LOG_LEVEL', value: level },
];

for (const [name, deployed, inFile, value, expected] of [
  ['a token in a list of other values', env(TOKEN, 'info'), undefined, env(TOKEN, 'debug'), true],
  ['a token in a text of other values', `id = ${TOKEN}\nn = 1`, undefined, `id = ${TOKEN}\nn = 2`, true],
  ['a token that the file has', env(TOKEN, 'info'), env(TOKEN, 'info'), env(TOKEN, 'debug'), false],
  ['a plain word in a list', ['--level=info', 'tangerine'], undefined, ['--level=warn', 'tangerine'], true],
  ['a plain word in a text', 'n 1\ncommunity tangerine', 'n 1', 'n 2\ncommunity tangerine', true],
  ['the one item that is left', ['a', 'tangerine'], undefined, ['tangerine'], true],
  ['a scalar that is replaced whole', '2.0', undefined, '2.0-fix', false],
  ['a list that is replaced whole', ['a'], undefined, ['b', 'c'], false],
]) {
  test(`${name} is ${expected ? 'not ' : ''}written`, () =>
    assert.equal(copies(value, [], { deployed: { a: deployed }, fileValues: { a: inFile } }), expected));
}

function copies(value, edits, origins) {
  return copiesOtherValues({ path: ['a'], value }, edits, { fileValues: {}, defaults: {}, ...origins });
}

test('what the edit or the chart brings is written, though other values have it too', () => {
  const deployed = { a: 'shop/web:1', level: 'info' };
  assert.equal(copies('shop/web:2', [edit('Deployment', ['image'], 'shop/web:2')], { deployed }), false);
  assert.equal(copies(['-v', 'info'], [edit('Deployment', ['args'], ['-v', 'info'])], { deployed }), false);
  assert.equal(copies('n 2\nlog info', [], { deployed, defaults: { a: 'n 1\nlog info' } }), false);
  assert.equal(copies('n 2\nlog info', [], { deployed }), true);
});

test('a number in a Secret is a secret, unless a numeric field shows it too', () => {
  const isSecret = (...more) =>
    holdsSecret({ path: ['count'], value: 4 }, [edit('Secret', ['data', 'id'], 'NA=='), ...more], {}, new Masker());
  assert.deepEqual([isSecret(), isSecret(edit('StatefulSet', ['spec', 'replicas'], 4))], [true, false]);
});

const stringData = {
  DB: 'correcthorsebattery',
  pin: 'otter',
  username: 'postgres',
  LOG_LEVEL: 'debug',
  port: '5432',
  cache: 'true',
  url: 'amqp://app:marmalade@queue',
  '.env': 'A=1\nUPSTREAM=quietlibrary\n',
};
const HELD = new HeldSecrets([{ kind: 'Secret', stringData }]);
const isWithheld = (value, held, fileValues = {}) =>
  secretsIn({ path: ['a'], value }, held, { fileValues, defaults: {} }).length > 0;

for (const [expected, values] of [
  [true, [[{ name: 'DB', value: 'correcthorsebattery' }], '-d correcthorsebattery', '--pin=otter', 'marmalade']],
  [true, ['quietlibrary', 'postgres', TOKEN]],
  [false, [[{ name: 'LOG_LEVEL', value: 'debug' }], 5432, 'true', 'postgres:16', 'spotter']],
  [false, ['EnableHttp2ForIpv6Clients', 'sha-9f86d081884c7d659a2feaa0c55ad015', `ssh-ed25519 AAAA${TOKEN}`]],
])
  for (const value of values)
    test(`beside the namespace's Secrets, ${JSON.stringify(value)} is ${expected ? 'not ' : ''}written`, () =>
      assert.equal(isWithheld(value, HELD), expected));

test('where Secrets cannot be read, only numbers and what the file has are written', () =>
  assert.deepEqual(
    [isWithheld('word', undefined), isWithheld(3, undefined), isWithheld(['word'], undefined, { a: ['word', 'b'] })],
    [true, false, false],
  ));

const isFamiliar = vocabularyOf(new Map([['values.yaml', 'cache: least-recently-used']]), {});

const LISTS = await loadWordLists();

function isWritten(name, text) {
  const [one, origins] = [
    { path: ['env'], value: [{ name, value: text }] },
    { fileValues: {}, defaults: {} },
  ];
  return (
    [
      ...doubtsIn(one, [edit('Pod', ['spec', 'env'])], origins, isFamiliar, LISTS),
      ...secretsIn(one, new HeldSecrets([]), origins),
    ].length === 0 && !holdsSecret(one, [], {}, new Masker())
  );
}

const ORDINARY = String.raw`1.4.2-hotfix3
sha-9f8e7d6
v2.10.0-rc1+build20260114
v1.2.3-14-g9f8e7d6
3.12-alpine3.20
--commit=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
acme/web:main-9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
ghcr.io/acme/web@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
123456789012.dkr.ecr.eu-west-1.amazonaws.com/k8s/web:20260114T0930Z
-Xms512m -Xmx2G -Xss256k
-XX:+UseG1GC -XX:MaxGCPauseMillis=200 -XX:MaxRAMPercentage=75.0
-XX:+HeapDumpOnOutOfMemoryError -XX:G1HeapRegionSize=16m
-Dlog4j2.formatMsgNoLookups=true -Djava.net.preferIPv4Stack=true
--max-old-space-size=4096
--feature-gates=InPlacePodVerticalScaling=true,IPv6DualStack=false
https://api.example.com/v1beta1/items?limit=100&sort=name
jdbc:postgresql://db-0.db:5432/shop?sslmode=require&connectTimeout=10
ssh://git@github.com/acme/web.git
kafka-0.kafka:9092,kafka-1.kafka:9092
10.0.0.0/8,.svc,[::1]:8080
/var/lib/app/cache-v2
client_max_body_size 50m;
proxy_pass http://backend:8080$request_uri;
rewrite ^/api/v1/(.*)$ /$1 break;
ssl_protocols TLSv1.2 TLSv1.3;
ssl_ciphers ECDHE-RSA-AES128-GCM-SHA256:!aNULL:!MD5;
limit_req_zone $binary_remote_addr zone=one:10m rate=10r/s;
$remote_addr - [$time_local] "$request" $status
%d{yyyy-MM-dd HH:mm:ss.SSS} %-5level %logger{36} - %msg%n
%(asctime)s %(levelname)s %(message)s
^[a-zA-Z0-9_-]{3,16}$
^(?<time>\d{4}-\d{2}-\d{2})\s+(?<level>\w+)
*/5 * * * *
1h30m
1536Mi
25%
en_US.UTF-8
oncall2@example.com
arn:aws:iam::123456789012:role/web-s3-reader
sum(rate(http_requests_total{code!="200"}[5m])) > 0.5
{"retries":3,"backoff":"250ms"}`.split('\n');

test('ordinary hotfixes are written', () =>
  assert.deepEqual(
    ORDINARY.filter((text) => !isWritten('SETTING', text)),
    [],
  ));

for (const [expected, name, text] of [
  [false, 'SEED', 'correct-horse-battery-staple'],
  [false, 'SEED', 'correct horse battery staple'],
  [false, 'X', 'CorrectHorseBatteryStaple'],
  [false, 'X', 'correcthorsebatterystaple'],
  [false, 'X', 'Purple-Monkey-Dishwasher'],
  [false, 'CONFIG', 'retries = 3\nunlock = "purple_monkey_dishwasher"\n'],
  [false, 'X', 'ops:larkspur6'],
  [false, 'ORACLE_CONNECT', 'scott/tiger123@db.example.com'],
  [true, 'RUN_AS_USER', '1000:1000'],
  [true, 'OWNER', 'root:wheel'],
  [true, 'SIDECAR_IMAGE', 'nginx:alpine3'],
  [true, 'X', 'least-recently-used'],
  [true, 'X', 'closed for maintenance'],
  [true, 'QUEUE', 'orders-priority-europe'],
  [true, 'CONFIG', 'enable_partition_wise_join = on\nstrategy: round-robin-weighted\n'],
])
  test(`${name}=${JSON.stringify(text)} is ${expected ? 'a setting' : 'taken for a passphrase'}`, () =>
    assert.equal(isWritten(name, text), expected));

for (const [name, text] of [
  ['DB', 'correcthorsebattery'],
  ['DB', 'correct-horse-battery-staple'],
  ['CONFIG', 'port 80\nuser admin letmein\n'],
  ['CONFIG', 'user admin admin'],
  ['CONFIG', 'login = bob tigerlily'],
  ['CONFIG', 'machine ftp.example.com login bob password otter'],
  ['CONFIG', '  user bob insecure-password otter'],
  ['CONFIG', 'user bob on >otter ~* +@all'],
  ['CONFIG', 'db:5432:shop:bob:otter'],
  ['CONFIG', '"bob" "otter"'],
  ['OPTS', '-u bob -p otter'],
  ['OPTS', '--login bob otter --fast'],
  ['UPSTREAM', 'admin:otter'],
  ['UPSTREAM', 'root otter'],
  ['UPSTREAM', 'bob/letmein'],
  ['CONFIG', 'port = 80\nbind = changeme\n'],
  ['OPTS', '--db qwerty'],
  ...['letmein', 'Letmein99', 'hunter2', 'sunshine', '123456', 'supersecret', 'bluehorsebattery', 'ilovemydog'].map(
    (word) => ['DB', word],
  ),
])
  test(`${name}=${JSON.stringify(text)} holds a password`, () => assert.equal(isWritten(name, text), false));

const SETTINGS = `LEVEL=debug
MODE=maintenance
HOTFIX=enabled
X=hotfix
X=master
X=canary
X=roundrobin
X=repeatableread
X=elasticsearch
X=server1
X=100000
DB=orders
DB=shop_orders_archive
DB_NAME=customerorderhistory
CONFIG=user nginx nginx;
CONFIG=user nobody nogroup;
CONFIG=user haproxy
CONFIG=user default on nopass
CONFIG=user bob readonly;
CONFIG=root html;
CONFIG=root /var/www;
CONFIG=admin off
CONFIG=auth required pam_unix.so
OPTS=-u postgres -p 5432
OPTS=--user app --verbose
X=user not found
BANNER=login temporarily closed`.split('\n');

test('plain words that are settings are written', () =>
  assert.deepEqual(
    SETTINGS.filter((entry) => !isWritten(...entry.split('='))),
    [],
  ));

test('a password is found among the arguments of an added container', () => {
  const container = { name: 'proxy', image: 'proxy', args: ['-u', 'bob', '-p', 'otter'] };
  const edits = [{ ...edit('Pod', ['spec', 'containers'], container), ref: { apiVersion: 'v1', kind: 'Pod' } }];
  const origins = { fileValues: {}, defaults: {} };
  assert.deepEqual(doubtsIn({ path: ['sidecars'], value: [container] }, edits, origins, isFamiliar), ['otter']);
});

const DIGEST = '87428fc522803d31065e7bce3cf03fe475096631e5e07bbd7a0fde60c4cf25c7';

test('names with a generated part are written', () =>
  assert.deepEqual(
    [
      ['DB_HOST', 'pg-2.cluster-c9ak3j2hd8.eu-west-1.rds.amazonaws.com'],
      ['DB', 'jdbc:postgresql://pg-2.cluster-c9ak3j2hd8.eu-west-1.rds.amazonaws.com:5432/shop?sslmode=require'],
      [
        'BROKERS',
        'b-1.shop.x7k2p9.c3.kafka.eu-west-1.amazonaws.com:9092,b-2.shop.x7k2p9.c3.kafka.eu-west-1.amazonaws.com:9092',
      ],
      ['CDN', 'https://d1x9k2m3q8zt7p.cloudfront.net/assets'],
      ['UPSTREAM', 'https://shop-4xk2j9q7za-ew.a.run.app'],
      ['QUEUE_URL', 'https://sqs.eu-west-1.amazonaws.com/123456789012/orders.fifo'],
      ['ROLE', 'arn:aws:iam::123456789012:role/eksctl-shop-Role1-1X9K2M3Q8ZT7P'],
      ['CERT', 'arn:aws:acm:eu-west-1:123456789012:certificate/9f86d081-1234-4567-a2b3-a0c55ad015a3'],
      ['SUBNETS', 'subnet-0a1b2c3d4e5f67890,subnet-0f9e8d7c6b5a43210'],
      ['S3_BUCKET', 'shop-logs-8f3k2j9x1q'],
      ['OPTS', '--bucket=shop-logs-8f3k2j9x1q'],
      ['BACKUP', 's3://shop-logs-8f3k2j9x1q/daily'],
      ['JAVA_OPTS', '-XX:+UseZGC -XX:+ZGenerational -XX:CICompilerCount=2 -XX:HeapDumpPath=/dumps/%p.hprof'],
      ['JAVA_OPTS', '-Xlog:gc*:file=/logs/gc.log:time,uptime:filecount=5,filesize=10M'],
      ['JAVA_OPTS', '-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=*:5005'],
      ['JAVA_OPTS', '--add-opens=java.base/java.lang=ALL-UNNAMED -Dfile.encoding=UTF-8'],
      ['APP', `1.4.2+${DIGEST.slice(0, 40)}`],
      ['APP', `v1.4.2-rc1-${DIGEST.slice(0, 16)}`],
      ['APP', 'v0.0.0-20260114093000-9f8e7d6c5b4a'],
      ['WORKER', `shop/web@sha256:${DIGEST}`],
    ].filter(([name, text]) => !isWritten(name, text)),
    [],
  ));

test('a credential beside such a name is not written', () =>
  assert.deepEqual(
    [
      'postgres://app:otter@pg.c9ak3j2hd8.rds.amazonaws.com/shop',
      'https://d1x9k2m3q8zt7p.cloudfront.net/x9k2m3q8zt7p4w',
      's3://k2j9x1q8f3:otter@shop',
      '-XX:Start=Tr0ub4dor',
    ].filter((text) => isWritten('SETTING', text)),
    [],
  ));

const doubtsAbout = (key, value, edits = [edit('ConfigMap', ['data', 'file'], '')]) =>
  doubtsIn({ path: key.split('.'), value }, edits, { fileValues: {}, defaults: {} }, isFamiliar);

test('the pieces of an image with a digest are written, and the same digits elsewhere are not', () => {
  const edits = [edit('Pod', ['spec', 'image'], `shop/web@sha256:${DIGEST}`)];
  assert.deepEqual(
    [
      doubtsAbout('image.repository', 'shop/web@sha256', edits),
      doubtsAbout('image.tag', DIGEST, edits),
      doubtsAbout('a', DIGEST),
    ],
    [[], [], [DIGEST]],
  );
});

for (const [key, value, isDoubted] of [
  ['config.login', 'admin/marigold', true],
  ['config.login', 'bob marigold', true],
  ['env.DB_USER', 'scott/marigold', true],
  ['text', 'n: 1\nlogin: admin/marigold\n', true],
  ['config.users.alice', 'marigold', true],
  ['config', { basicAuthUsers: { 'alice@shop.example': 'marigold' } }, true],
  ['text', 'users:\n  alice: marigold\n', true],
  ['text', 'users: {alice: marigold}', true],
  ['text', '{"accounts": {"alice": "marigold"}}', true],
  ['text', '[users]\nalice = marigold\n', true],
  ['config.users.alice', 'viewer', false],
  ['config.users.default_theme', 'marigold', false],
  ['config.users', [{ name: 'marigold' }], false],
  ['config.users', ['alice', 'marigold'], false],
  ['config.login', '/account/marigold', false],
  ['config.serviceAccount', 'shop/marigold', false],
])
  test(`${key}: ${JSON.stringify(value)} has ${isDoubted ? 'a' : 'no'} password after a user`, () =>
    assert.equal(doubtsAbout(key, value).includes('marigold'), isDoubted));

const HEX = '9f86d081884c7d659a2feaa0c55ad015a3bf4f1b';

for (const id of [HEX, '9f86d081-1234-4567-a2b3-a0c55ad015a3'])
  test(`${id} is an id only where its name says so`, () =>
    assert.deepEqual(
      ['GIT_SHA', 'tag', 'tenantId', 'DEEPGRAM'].map((name) => isWritten(name, id)),
      [true, true, true, false],
    ));

test("an image's tag is no passphrase", () => {
  const [value, origins] = ['hotfix-memory-leak', { fileValues: {}, defaults: {} }];
  const edits = [{ ...edit('Pod', ['spec', 'image'], `web:${value}`), ref: { apiVersion: 'v1', kind: 'Pod' } }];
  assert.deepEqual(doubtsIn({ path: ['build'], value }, edits, origins, isFamiliar), []);
});

test('a word that is not plainly a setting is not written, nor any under the name of a secret', () => {
  const words = [
    'Summer2026!',
    'summer26!',
    'Welcome123',
    'p@ssw0rd',
    'Tr0ub4dor',
    'Zq81LEAK',
    'aB3-xY9-kL2',
    'ab#12cd',
  ];
  const texts = [
    ...words,
    '9f86d081884c7d659a2feaa0c55ad015',
    'nats://otter@nats',
    'password = /otter',
    '--token /a/b',
  ];
  assert.deepEqual(
    texts.filter((text) => isWritten('SETTING', text)),
    [],
  );
  assert.deepEqual(
    ['/run/otter', 'none', 'db.example.com'].filter((text) => isWritten('DB_PASSWORD', text)),
    [],
  );
});

for (const [name, text, secret] of [
  ['NATS_URL', 'nats://s3cr3tT0ken9x@nats:4222', 's3cr3t'],
  ['TTYD_OPTS', '-c admin:larkspur6', 'larkspur'],
  ['ORA', 'scott/tiger@db:1521/shop', 'tiger'],
  ['ES_USER', 'elastic:changeme', 'changeme'],
  ['SONAR_LOGIN', HEX, HEX],
  ['SONAR_OPTS', `-Dsonar.login=${HEX}`, HEX],
  ['NETBOX_API', HEX, HEX],
  ['DEPLOY_HOOK', `https://ci.example.com/hooks/${HEX}`, HEX],
  ['KEYSTORE_PIN', '884213', '884213'],
  ['ADMIN_OTP', '884213', '884213'],
  ['ADMIN_USERS', 'bob:Summer2026!,eve:otter', 'otter'],
  ['DB_PASSWORD', '/LEAKk1qq', 'LEAK'],
  ['BACKUP_URL', 'https://blob/backups?sp=r&sig=k3Jx9', 'k3Jx9'],
])
  test(`${name}=${text} is neither shown nor written`, () => {
    const masker = new Masker();
    const shown = [masker.text(`${name}=${text}`), masker.value('Pod', ['env'], [{ name, value: text }])];
    assert.deepEqual([JSON.stringify(shown).includes(secret), isWritten(name, text)], [false, false]);
  });

for (const [inFile, deployed, isSecret] of [
  ['<path:kv/data/shop#smtp>', 'otter', true],
  ['$PARTNER_PASSWORD', 'otter', true],
  ['$PARTNER', 'Summer2026!x', true],
  ['$TAG', HEX, false],
  ['$LEVEL', 'debug', false],
])
  test(`${deployed} in place of ${inFile} is ${isSecret ? 'a' : 'no'} secret`, () =>
    assert.deepEqual(resolvedSecrets({ a: inFile }, { a: deployed }), isSecret ? [deployed] : []));

test('what the release has in place of an address of a secret is one', () => {
  const address = 'ref+vault://a/b#c';
  const [inFile, deployed] = [
    { a: address, args: ['-l', address], n: 1 },
    { a: 'otter', args: ['-v', '-l', 'heron'], n: 2 },
  ];
  assert.deepEqual(resolvedSecrets(inFile, deployed), ['otter', '-v', 'heron']);
  assert.deepEqual(doubtsIn({ path: ['a'], value: 'stoat' }, [], { fileValues: inFile, defaults: {} }, isFamiliar), [
    'stoat',
  ]);
});

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { base64, configMap, deployment, secret } from '../support/objects.ts';

const shown = (from, to, masker = new Masker()) =>
  findChanges(from, to, 'neither').map((change) => masker.change(from.kind, change));

test("nothing below a key of a Secret's data is shown", () => {
  for (const value of [{ hunter: null }, [{ name: 'hunter' }], { a: { hunter: 1 } }])
    for (const section of ['data', 'stringData'])
      for (const wrap of [(object) => object, (object) => ({ ...configMap(), kind: 'Template', spec: { object } })]) {
        const [from, to] = [{}, { password: value }].map((data) =>
          wrap({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, [section]: data }),
        );
        const masker = new Masker();
        const paths = findChanges(from, to, 'neither').map(({ path }) => masker.path(path));
        assert.match(paths.join(), /ata\.password$/);
        assert.doesNotMatch(JSON.stringify([shown(from, to), masker.value(to.kind, [], to)]), /hunter/);
      }
  const masker = new Masker();
  masker.learnObjects([{ ...secret(), stringData: { a: { Nw7hG4kLp92Qz: null } } }]);
  assert.equal(masker.failure('got map[Nw7hG4kLp92Qz:<nil>]'), 'got map[(masked):<nil>]');
  masker.learnValues({ password: '{Yp7uJ3nX04kLq9}' });
  assert.deepEqual(masker.value('Pod', ['spec'], { Yp7uJ3nX04kLq9: null }), { '(masked)': null });
  masker.learnObjects([secret('login', { a: 'map[Qz7hG4kLp92Nw:<nil>]' })]);
  assert.deepEqual(masker.value('', ['x'], { Qz7hG4kLp92Nw: null }), { '(masked)': null });
});

const TEXTS = [
  ['db.auth("admin", "abc");', 'db.auth("admin", "(masked)");'],
  ['{"js":"db.auth(\\"me\\", \\"abc\\")"}', '{"js":"db.auth(\\"me\\", \\"(masked)\\")"}'],
  ["HTTPBasicAuth('me', 'abc')", "HTTPBasicAuth('me', '(masked)')"],
  ['getConnection(url, "me", "abc")', 'getConnection(url, "me", "(masked)")'],
  ['a.setPassword("abc"); r.auth("Yp7uJ3nX04")', 'a.setPassword("(masked)"); r.auth("(masked)")'],
  ['auth("api"); db.auth("me", "$PASSWORD")', 'auth("api"); db.auth("me", "$PASSWORD")'],
  ['jsonData:\n  a: X-Team\nsecureJsonData:\n  b: abc', 'jsonData:\n  a: X-Team\nsecureJsonData:\n  b: (masked)'],
  ['{"acl":{"tokens":{"agent":"abc"},"policy":"deny"}}', '{"acl":{"tokens":{"agent":"(masked)"},"policy":"deny"}}'],
  ['acl {\n  tokens {\n    agent = "abc"\n  }\n}', 'acl {\n  tokens {\n    agent = "(masked)"\n  }\n}'],
  ['vault operator unseal Hd4sT9uJe6Wa1GfX3nVq+/a= && ls', 'vault operator unseal (masked) && ls'],
  ['vault operator unseal "$KEY"', 'vault operator unseal "$KEY"'],
  ['password: two words\nport: 5432', 'password: (masked)\nport: 5432'],
  ['{"apiKey":"abc","user":"me"}', '{"apiKey":"(masked)","user":"me"}'],
  ['patch: "{\\"token\\":\\"abc\\"}"', 'patch: "{\\"token\\":\\"(masked)\\"}"'],
  ['--set db.rootPassword=abc', '--set db.rootPassword=(masked)'],
  ['requirepass abc\nmasterauth abc\nport 1', 'requirepass (masked)\nmasterauth (masked)\nport 1'],
  ['to https://hooks.slack.com/services/T0/B0/abc now', 'to https://hooks.slack.com/services/(masked) now'],
  [`password=$ecret1\ntoken=\${A:-abc}\nsecret=$2a$10$abc`, 'password=(masked)\ntoken=(masked)\nsecret=(masked)'],
  ['A_TOKEN=$TOKEN B_TOKEN=abc', 'A_TOKEN=$TOKEN B_TOKEN=(masked)'],
  [
    '  HTTP_Passwd  abc\n  Shared_Key abc\n  Host db\npassword is wrong',
    '  HTTP_Passwd  (masked)\n  Shared_Key (masked)\n  Host db\npassword is wrong',
  ],
  ['users = ["me:$apr1$H6uskkkW$IgXLP6ewTrSuBkTrqE8wj/"]', 'users = ["me:(masked)"]'],
  ['cannot render: getting credentials: exec: not found', 'cannot render: getting credentials: exec: not found'],
  ['mysql -h db \\\n  -pabc shop', 'mysql -h db \\\n  -p(masked) shop'],
  ['curl "http://a?b=1&c=2" -sume:abc', 'curl "http://a?b=1&c=2" -sume:(masked)'],
  ['command: ["redis-cli", "-a", "abc", "ping"]', 'command: ["redis-cli", "-a", "(masked)", "ping"]'],
  ['["mysql","-pabc"]', '["mysql","-p(masked)"]'],
  ['command:\n- curl\nargs:\n- -u\n- me:abc\n- -v', 'command:\n- curl\nargs:\n- -u\n- me:(masked)\n- -v'],
  ['OTEL_EXPORTER_OTLP_HEADERS=x-team=abc,x-dataset=web', 'OTEL_EXPORTER_OTLP_HEADERS=x-team=(masked),x-dataset=web'],
  ['-Dpassword=abc -Xmx1g', '-Dpassword=(masked) -Xmx1g'],
  ['bad map[password:abc user:me]', 'bad map[password:(masked) user:me]'],
  ['echo a\ncat <<E\nkind: Secret\ndata:\n  a: YWJj\nE', 'echo a\ncat <<E\nkind: Secret\ndata:\n(masked)\nE'],
  [`run token=${'a1'.repeat(999)} now`, 'run token=(masked) now'],
  ['run --token abc --verbose', 'run --token (masked) --verbose'],
  ['postgres://me:abc@db:5432/shop', 'postgres://me:(masked)@db:5432/shop'],
  ['secret: |\n  one\n  two\nnext: 1', 'secret: |\n(masked)\nnext: 1'],
  [
    '-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----',
    '-----BEGIN EC PRIVATE KEY-----\n(masked)\n-----END EC PRIVATE KEY-----',
  ],
  [
    'secretName: tls\nautomountToken: false\npasswordFile: /etc/p',
    'secretName: tls\nautomountToken: false\npasswordFile: /etc/p',
  ],
];
for (const [text, masked] of TEXTS)
  test(`masks ${JSON.stringify(text.slice(0, 99))}`, () => assert.equal(new Masker().text(text), masked));

test("a password among a container's arguments or headers is masked, and no more than it", () => {
  const containers = [
    { command: ['mysqladmin', 'ping', '-uroot', '-pPW'] },
    { command: ['redis-cli'], args: ['-h', 'db', '-a', 'PW', 'ping'] },
    { command: ['sh', '-c', 'until redis-cli -a "PW" ping; do sleep 1; done'] },
    { image: 'curlimages/curl:8', args: ['-u', 'me:PW', 'http://web'] },
    { livenessProbe: { exec: { command: ['/usr/bin/mongosh', '-u', 'root', '-p', 'PW'] } } },
    { command: ['htpasswd', '-bc', '/auth', 'me', 'PW'] },
    { command: ['mc', 'alias', 'set', 'store', 'http://minio', 'me', 'PW'] },
    { command: ['mysql', '-p$(DB_PASSWORD)', '-P', '3306'] },
    { command: ['mkdir', '-p', 'data'], args: ['-p', '8080:80', '-u', '1000:1000', '-port=1'] },
    { env: [{ name: 'OTEL_EXPORTER_OTLP_HEADERS', value: 'x-honeycomb-team=PW,x-scope-orgid=shop' }] },
    { env: [{ name: 'OTEL_EXPORTER_OTLP_TRACES_HEADERS', value: 'Authorization=Basic PW' }] },
  ].map((container) => [container, 'hunter']);
  containers.push([{ args: ['-pPW', '-a', 'PW'] }, 'x7$kQ2!vz'], [{ headers: { 'x-team': 'PW' } }, 'a1b2c3d4e5f6g7']);
  for (const [container, password] of containers) {
    const having = (text) => deployment({ container: JSON.parse(JSON.stringify(container).replaceAll('PW', text)) });
    assert.deepEqual(new Masker().value('Deployment', [], having(password)), having('(masked)'));
    assert.ok(!JSON.stringify(shown(deployment(), having(password))).includes(password));
  }
});

test("a Secret's value is masked wherever it appears, in any encoding, unless it is an ordinary word", () => {
  const masker = new Masker();
  masker.learnObjects([secret('s', { a: 'p@ss/w0rd "x"', b: 'admin', c: 'user: me\npassword: inside-a-file\n' })]);
  const forms = [
    'p@ss/w0rd "x"',
    base64('p@ss/w0rd "x"'),
    'p%40ss%2Fw0rd%20%22x%22',
    'p@ss/w0rd \\"x\\"',
    'inside-a-file',
  ];
  for (const form of forms) assert.equal(masker.text(`admin saw ${form}.`), 'admin saw (masked).');
});

test('a masked value shows that it changed, but not its length', () => {
  assert.deepEqual(shown(secret('s', { k: 'a' }), secret('s', { k: 'much longer' })), [
    { from: '(masked)', to: '(masked, changed)' },
  ]);
  const file = (password, port) => configMap('c', { file: `password=${password}\ntoken=same\nport=${port}` });
  assert.equal(shown(file('a', 1), file('b', 2))[0].to, 'password=(masked, changed)\ntoken=(masked)\nport=2');
});

test('an environment variable or an argument is masked by its name, and a reference to a Secret is not', () => {
  const web = (value) =>
    deployment({
      container: {
        env: [
          { name: 'DB_PASS', value },
          { name: 'TOKEN', valueFrom: { secretKeyRef: { name: value } } },
        ],
        args: ['--password', value],
      },
      pod: { volumes: [{ name: 'v', secret: { secretName: value } }] },
    });
  assert.deepEqual(
    shown(web('a'), web('b')).map(({ to }) => to),
    ['(masked, changed)', 'b', ['--password', '(masked, changed)'], 'b'],
  );
  const driven = (password) => deployment({ pod: { volumes: [{ name: 'v', flexVolume: { options: { password } } }] } });
  assert.equal(shown(driven('first-1'), driven('other-2'))[0].to, '(masked, changed)');
  const [removed] = shown(web('a'), deployment());
  assert.deepEqual(removed.from, { name: 'DB_PASS', value: '(masked)' });
});

test('a Secret inside another object is masked', () => {
  const holder = (spec) => ({ apiVersion: 'example.com/v1', kind: 'Bundle', metadata: { name: 'b' }, spec });
  const inner = { kind: 'Secret', data: { k: 'dmFsdWU=' } };
  for (const spec of [{ objects: [inner] }, { object: inner }, { text: JSON.stringify(inner) }]) {
    assert.doesNotMatch(JSON.stringify([shown(holder({}), holder(spec)), shown(holder(spec), holder({}))]), /dmFsdWU/);
  }
});

test('masking stays quick on long and repetitive text', () => {
  const started = Date.now();
  for (const unit of [
    'a',
    'password',
    'password="',
    '://a:',
    '--',
    ' ',
    'token: |\n',
    '{"password":',
    '-----BEGIN PRIVATE KEY-----',
  ]) {
    new Masker().text(unit.repeat(Math.ceil(400_000 / unit.length)));
  }
  assert.ok(Date.now() - started < 10_000);
});

test('commands that only fetch or pass on a secret stay whole', () => {
  const notes = [
    'export DB_PASSWORD=$(kubectl get secret db -o jsonpath="{.data.password}" | base64 -d)',
    'kubectl run client --env="PGPASSWORD=$DB_PASSWORD" \\',
    'PGPASSWORD="$DB_PASSWORD" psql --password $DB_PASSWORD --token "$(TOKEN)"',
  ].join('\n');
  assert.equal(new Masker().text(notes), notes);
});

test('a Helm value that the chart wrote into a file in a Secret is masked, whatever its name', () => {
  const masker = new Masker();
  masker.learnObjects([secret('s', { file: 'hook: https://example.com/x7Kq\nrules:\n  first: one\n  second: two\n' })]);
  const values = {
    url: 'https://example.com/x7Kq',
    rules: 'first: one\nsecond: two\n',
    name: 'one',
    tag: 'v1.2.3-rc1',
  };
  assert.deepEqual(masker.value('', [], values), { ...values, url: '(masked)', rules: '(masked)' });
});

test("a Secret's checksum is masked, since a guess could be tested against it", () => {
  const web = (sum) => deployment({ metadata: { annotations: { 'checksum/secret': sum, 'checksum/config': sum } } });
  assert.deepEqual(
    shown(web('a1'), web('b2')).map(({ to }) => to),
    ['(masked, changed)', 'b2'],
  );
});

test('a password that is an ordinary word does not garble the names in our own sentences', () => {
  const masker = new Masker();
  masker.learnObjects([secret('s', { password: 'postgres' })]);
  const names = 'delete StatefulSet/db-postgresql and Service/db-postgres of postgresql-17';
  assert.equal(masker.knownSecrets(`${names}: postgres`), `${names}: (masked)`);
  assert.equal(masker.text('Service/db-postgres'), 'Service/db-(masked)');
});

test('switches, counts and addresses stay under a suspicious name, and a user name does not garble an image', () => {
  const masker = new Masker();
  masker.learnObjects([secret('s', { username: 'postgres' })]);
  const data = {
    'server.disable.auth': 'true',
    MAX_TOKENS: '4096',
    TOKEN: 'http://vault:8200/v1',
    image: 'postgres:16',
  };
  assert.deepEqual(masker.value('ConfigMap', ['data'], { ...data, PASSWORD: '4096' }), {
    ...data,
    PASSWORD: '(masked)',
  });
});

test('what replaces a known secret is masked on either side, and nothing beside it', () => {
  const OLD = 'Zq8vN2xLp0Rt5YwK7mBc';
  const texts = [
    '%',
    'a: 1\nb: %\nc: #',
    '{"b": "%", "c": "#"}',
    'run % #',
    'http://a/%/#',
    '- name: a\n  value: %\n- name: b\n  value: #',
  ];
  for (const text of texts)
    for (const next of ['Hd4sT9uJe6Wa1GfX3nVq', 'abc']) {
      const filled = (value, other) => text.replace('%', value).replace('#', other);
      const [known, edited] = [filled(OLD, 'x'), filled(next, 'y')];
      const change = (from, to) => {
        const masker = new Masker();
        masker.learnSecret(OLD);
        return masker.change('ConfigMap', { path: ['data', 'file'], from, to });
      };
      assert.equal(change(known, edited).to, filled('(masked, changed)', 'y'));
      assert.equal(change(edited, known).from, filled('(masked)', 'y'));
    }
});

test("a URL's password ends at the at sign before its host", () => {
  for (const [start, password, rest] of [
    ['postgres://app:', 'Hq04/x8#Xk2@mQ9z', '@db/app'],
    ['postgres://app:', 'Hq05@t7Rw/Zp3v', '@db/app?user=ops@example.com'],
    ['postgres://app:', '@t7Rw/Zp3v', '@db:5432/app'],
    ['git+https://ci:', 'Hq06t7RwZp3v', '@git.example.com/acme/lib.git@v1.2'],
  ])
    assert.equal(new Masker().text(start + password + rest), `${start}(masked)${rest}`);
});

test('a recorded command shows no patch and no variable', () => {
  const path = ['metadata', 'annotations', 'kubernetes.io/change-cause'];
  for (const [command, expected = command] of [
    ['kubectl patch cm a --patch=[{"path":"/data/password","value":"abc"}]', 'kubectl patch cm a --patch=(masked)'],
    ['kubectl set env deploy/a DB=a b --record=true', 'kubectl set env deploy/a DB=(masked) --record=true'],
    ['kubectl set image deploy/a app=web:2 --record=true'],
  ])
    assert.equal(new Masker().value('Deployment', path, command), expected);
});

test('a literal in the place of a secretKeyRef is masked', () => {
  const pod = (entry) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'a' },
    spec: { containers: [{ name: 'a', env: [{ name: 'DB', ...entry }] }] },
  });
  const literal = (source) =>
    shown(pod({ valueFrom: { [source]: { name: 'a', key: 'b' } } }), pod({ value: 'abc' })).flatMap(
      ({ to }) => to ?? [],
    );
  assert.deepEqual(literal('secretKeyRef'), ['(masked)']);
  assert.deepEqual(literal('configMapKeyRef'), ['abc']);
});

const BCRYPT = `$2a$10$${'aB3.x'.repeat(10)}abc`;
const ENCRYPTED = secret('login', { blob: 'q8Zk1Lw0Xv7Rt2Ym5Nc9Bg==' });

for (const [what, value, objects, isMasked] of [
  ['goes through htpasswd', 'Tr0ub4dor-9xQ', [secret('login', { auth: `alice:${BCRYPT}` })], true],
  ['is a word, and goes through bcrypt', 'swordfish', [secret('login', { auth: BCRYPT })], true],
  ['is hashed into a ConfigMap', 'swordfish', [configMap('users', { alice: BCRYPT })], true],
  [
    'goes through sha256sum',
    'swordfish',
    [secret('login', { a: createHash('sha256').update('swordfish').digest('hex') })],
    true,
  ],
  ['is encoded twice', 'swordfish', [secret('login', { a: base64(base64('swordfish')) })], true],
  ['is encrypted', 'Tr0ub4dor-9xQ', [ENCRYPTED], true],
  ['is shown by another object', 'sha-9f3c2e1', [ENCRYPTED, configMap('a', { image: 'web:sha-9f3c2e1' })], false],
  ['is a setting that only chooses', 'standalone', [ENCRYPTED], false],
  ['stands beside a Secret with nothing computed', 'sha-9f3c2e1', [secret('login', { user: 'app' })], false],
]) {
  test(`a Helm value that ${what} is ${isMasked ? 'masked' : 'shown'}`, () => {
    const masker = new Masker();
    masker.learnInputs({ users: { alice: value } }, objects);
    assert.equal(masker.value('', ['users', 'alice'], value), isMasked ? '(masked)' : value);
  });
}

for (const [value, content, isMasked] of [
  ['Lic8key44pQ', 'a=1\nlicense=Lic8key44pQ\n', true],
  ['Lic8key44pQ', 'Lic8key44pQ=on', true],
  ['Lic8<key>44pQ', '{"nr":"Lic8\\u003ckey\\u003e44pQ"}', true],
  ['Lic8key44pQ', `nr: ${base64('Lic8key44pQ')}`, true],
  ['Lic8key44pQ\nZx7kk2Qp', 'nr: |\n  Lic8key44pQ\n  Zx7kk2Qp', true],
  ['Lic8key44pQ', 'nr: other', false],
  ['db.shop.svc', 'host: db.shop.svc', false],
  ['https://example.com/api', 'url: https://example.com/api', false],
  ['86400000', 'ttl: 86400000', false],
  ['production', 'mode: production', false],
]) {
  test(`a Helm value beside the Secret ${JSON.stringify(content)} is ${isMasked ? 'masked' : 'shown'} in other objects`, () => {
    const steps = [
      (masker) => masker.learnValues({ nr: value }),
      (masker) => masker.learnObjects([secret('conf', { file: content })]),
    ];
    for (const order of [steps, steps.toReversed()]) {
      const masker = new Masker();
      const [, last] = order.map((learn) => {
        learn(masker);
        return masker.value('ConfigMap', ['data', 'A'], value);
      });
      assert.equal(last, isMasked ? '(masked)' : value);
    }
  });
}

test('what is masked in an object is masked in the values too, under any key', () => {
  const inEnv = (value) => deployment({ container: { env: [{ name: 'MYSQL_ROOT_PASSWORD', value }] } });
  const holders = [
    inEnv,
    (value) => deployment({ container: { args: [`--password=${value}`] } }),
    (value) => configMap('settings', { DB_PASSWORD: value }),
    (value) => configMap('settings', { 'app.ini': `port = 80\npassword = ${value}\n` }),
  ];
  const rows = holders.flatMap((holder) => ['Vq7xT2mLp9Rz4K', 'ab1c', 'sunflower'].map((root) => [holder(root), root]));
  for (const [object, root] of [...rows, [inEnv(base64('Vq7xT2mLp9Rz4K')), 'Vq7xT2mLp9Rz4K']]) {
    const [masker, values] = [new Masker(), { root, image: 'sunflower:1' }];
    masker.learnValues(values);
    masker.learnUsesOf([{ to: values }], [object]);
    assert.deepEqual(masker.value('', [], values), { root: '(masked)', image: 'sunflower:1' });
  }
});

test("a Secret's earlier value is known from the copy that kubectl applied", () => {
  const applied = JSON.stringify({ kind: 'Secret', data: { key: base64('Vq7xT2mLp9Rz4K') } });
  const metadata = { name: 'login', annotations: { 'kubectl.kubernetes.io/last-applied-configuration': applied } };
  const masker = new Masker();
  masker.learnObjects([{ apiVersion: 'v1', kind: 'Secret', metadata, data: {} }]);
  assert.equal(masker.text('was Vq7xT2mLp9Rz4K'), 'was (masked)');
});

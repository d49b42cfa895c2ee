// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the rows are scripts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Masker } from '../../src/secrets/masker.ts';

const MODULE = 'org.apache.kafka.common.security.plain.PlainLoginModule required';

for (const text of [
  ': "${DB_PASSWORD:=@@}"',
  'psql -U "${DB_USER:-app}" "${DB_PASSWORD:-@@}"',
  'run ${A:-${API_TOKEN-@@}} ${DB_PASSWORD:-"@@"}',
  'url: jdbc:h2:${db.host:db}/${db.password:@@}',
  'connect(os.getenv("PASSWORD", "@@"), config("API_KEY", default="@@"))',
  "connect(process.env.PASSWORD || '@@', env['API_KEY'] ?? `@@`, getenv('TOKEN') or '@@')",
  "run {{ db_password | default('@@') }} {{ lookup('env', 'TOKEN') | d('@@') }}",
  'run {{ .Env.PASSWORD | default "@@" }} {{ default "@@" .Values.db.password }} {{ getenv "TOKEN" "@@" }}',
  'DBPW=@@',
  `KafkaServer { ${MODULE} username="admin" password="@@" user_alice="@@"; };`,
  `sasl.jaas.config=${MODULE} username="admin" password="@@" user_alice="@@";`,
  `jaas: ${MODULE} username='admin' password='@@' user_alice='@@';`,
  `{"jaas": "${MODULE} password=\\"@@\\" user_alice=\\"@@\\";"}`,
  `${MODULE} username=admin password=@@ user_alice=@@;`,
  'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_super="@@"; };',
  'run ${DB_PASSWORD:-} ${DB_PASSWORD:-""} ${DB_PASSWORD:?unset} ${DB_PASSWORD:+set} ${TOKEN:0:4} ${TOKEN: -4}',
  'run ${DB_PASSWORD:-$1} ${DB_PASSWORD:-${OTHER}} ${TOKEN:-$(cat /t)} ${PASSWORD_FILE:-pw.txt} ${MAX_TOKENS:-100}',
  'run ${secret:shop/db} {{ .Values.auth.existingSecret | default "db-1x" }} ${DB_HOST:-db-1x}',
])
  test(text, () =>
    assert.equal(new Masker().text(text.replaceAll('@@', 'Zq7b01Kx9w')), text.replaceAll('@@', '(masked)')),
  );

// Credentials that are made of ordinary words, so that only their names give them away.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Masker } from '../../src/secrets/masker.ts';
import { holdsSecret } from '../../src/values/secret-values.ts';

const NAMES = `SNMP_COMMUNITY SNMP_V2_COMMUNITY communityString rocommunity MNEMONIC WALLET_SEED TOTP_SEED SEED_PHRASE
  RECOVERY_PHRASE RECOVERY_CODES RELEASE_COOKIE CONSUL_ENCRYPT ENCRYPT_KEY UNSEAL_KEY JOIN_KEY ENROLLMENT_CODE GITHUB_PAT
  STRIPE_SK AZURE_SAS DB_PSWD SSHPASS PGPASS MQPASS AMQPPW ORAPWD WIFI_PSK LICENCE_KEY BIND_CREDENTIALS
  snmp.community wallet.seed erlang.cookie`;
const SECRETS = [
  ...NAMES.split(/\s+/).map((name) => `${name}=tigerlily`),
  'SMTP_LOGIN=bob:winter',
  'basicAuth=bob:winter',
  'LICENSE=x7Kq9Lm2Pz',
  'ALERT_WEBHOOK_URL=https://chat.example.com/hooks/x7kq9lm2pz4w8r',
];
const SETTINGS = `RANDOM_SEED=42 SEED_NODES=a,b SEED_DATA=true SMTP_LOGIN=bob BGP_COMMUNITY=65000:100 LICENSE=MIT HMAC=sha256
  CACHE_BYPASS=static OLDPWD=home COUNTRY_CODE=de LOCALE_SK=ahoj SNMP_COMMUNITY_FILE=name LOGIN=sso:8080
  WEBHOOK_URL=https://example.com/hooks/alerts`;

for (const row of [...SECRETS, ...SETTINGS.split(/\s+/)]) {
  const isSecret = SECRETS.includes(row);
  test(`${row} is ${isSecret ? 'masked and withheld' : 'shown and written'}`, () => {
    const [name, value] = row.split('=');
    assert.equal(new Masker().text(`run ${row} now`), isSecret ? `run ${name}=(masked) now` : `run ${row} now`);
    assert.equal(holdsSecret({ path: name.split('.'), value }, [], {}, new Masker()), isSecret);
  });
}

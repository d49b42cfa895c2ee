import assert from 'node:assert/strict';
import { test } from 'node:test';
import { proxyFor } from '../../src/cluster/http/proxy.ts';

const CASES = [
  ['https://api.example.com', '', true],
  ['https://api.example.com', 'other.com, example.com', false],
  ['https://example.com', '.example.com', true],
  ['https://notexample.com', 'example.com', true],
  ['https://api.example.com:6443', '*.example.com:6443', false],
  ['https://api.example.com', 'api.example.com:6443', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://192.0.2.7', '198.51.100.0/24,junk/99', true],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
  ['https://api.example.com', '*', false],
  ['https://127.0.0.1:6443', '', false],
];
for (const [server, NO_PROXY, proxied] of CASES) {
  test(`${server} with NO_PROXY=${NO_PROXY} goes ${proxied ? 'through the proxy' : 'direct'}`, () => {
    assert.equal(
      proxyFor(new URL(server), undefined, { HTTPS_PROXY: 'proxy:3128', NO_PROXY })?.href,
      proxied ? 'http://proxy:3128/' : undefined,
    );
  });
}

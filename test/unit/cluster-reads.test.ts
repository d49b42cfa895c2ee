import assert from 'node:assert/strict';
import { test } from 'node:test';
import { clusterReadsOf } from '../../src/helm/cluster-reads.ts';

const readsOf = (template, values = {}) =>
  clusterReadsOf(new Map([['charts/db/templates/a.yaml', Buffer.from(template)]]), values);

for (const [template, values, expected] of [
  ['{{ lookup "v1" "Secret" .Release.Namespace "db" }}', {}, true],
  ['{{ lookup "v1" "ConfigMap" .Release.Namespace "db" }}', {}, false],
  ['{{ lookup (include "api" .) $kind "" "" }}', {}, true],
  ['{{ tpl .Values.extra . }}', { extra: '{{ lookup "v1" "Secret" "a" "b" }}' }, true],
  ['lookup {{/* lookup "v1" "Secret" */}} {{ .Values.lookup }}', {}, false],
]) {
  test(`${template} may look up a Secret: ${expected}`, () => {
    assert.equal(readsOf(template, values).looksUp('Secret'), expected);
  });
}

for (const [template, values, expected] of [
  ['{{ if .Capabilities.APIVersions.Has "example.com/v1" }}', {}, true],
  ['{{ if .Capabilities.APIVersions.Has "example.com/v1/Db" }}', {}, true],
  ['{{ if .Capabilities.APIVersions.Has "example.com/v1beta1" }}', {}, false],
  ['{{ if .Capabilities.APIVersions.Has "policy/v1" }}apiVersion: example.com/v1', {}, false],
  ['{{ if .Capabilities.APIVersions.Has .Values.api }}', { api: 'example.com/v1' }, true],
  ['{{ if .Capabilities.APIVersions.Has .Values.api }}', { api: 'policy/v1' }, false],
]) {
  test(`${template} with ${JSON.stringify(values)} asks for example.com/v1: ${expected}`, () => {
    assert.equal(readsOf(template, values).asksFor('example.com/v1'), expected);
  });
}

// Libraries that few runs need, loaded on first use to keep start-up short. This file uses `require`, because masking
// and rendering are synchronous and cannot await an import.
exports.json = () => require('jsonc-parser');
exports.yaml = () => require('yaml');
exports.toml = () => require('toml-eslint-parser');
exports.xml = () => require('htmlparser2');
exports.re2 = () => require('re2js');

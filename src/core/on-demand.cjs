// Masking and rendering cannot wait for an import, and few runs need these. `require` loads one at the moment of its use.
exports.json = () => require('jsonc-parser');
exports.yaml = () => require('yaml');
exports.toml = () => require('toml-eslint-parser');
exports.xml = () => require('htmlparser2');
exports.re2 = () => require('re2js');

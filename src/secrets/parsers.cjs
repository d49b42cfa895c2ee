// Masking cannot wait for an import, and few runs need a parser. `require` loads one at the moment of its use.
exports.json = () => require('jsonc-parser');
exports.yaml = () => require('yaml');
exports.toml = () => require('toml-eslint-parser');
exports.xml = () => require('htmlparser2');

export function json(): typeof import('jsonc-parser');
export function yaml(): typeof import('yaml');
export function toml(): typeof import('toml-eslint-parser', { with: { 'resolution-mode': 'import' } });
export function xml(): typeof import('htmlparser2', { with: { 'resolution-mode': 'import' } });
export function re2(): typeof import('re2js', { with: { 'resolution-mode': 'import' } });

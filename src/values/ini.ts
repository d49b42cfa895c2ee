// Reads INI and properties files, as far as the order of their keys has no meaning.
import { type Json, type JsonObject, own, setOwn } from '../core/json.ts';

const SECTION = /^\[([\w.:" -]+)\]$/;
const SETTING = /^([\w.-]+)[ \t]*=(.*)$/;

export interface IniFile {
  /** A section is a map. */
  settings: JsonObject;
  comments: string[];
}

/** Absent where order may count: with a repeated key or section, a continued line, or a shell's variables. */
export function readIni(text: Json | undefined): IniFile | undefined {
  if (typeof text !== 'string' || !text.includes('\n') || !text.includes('=')) return undefined;
  const file: IniFile = { settings: {}, comments: [] };
  let section = file.settings;
  for (const line of text.split('\n').map((one) => one.trim())) {
    if (/^[#;]/.test(line)) file.comments.push(line);
    if (/^([#;]|$)/.test(line)) continue;
    const name = SECTION.exec(line)?.[1];
    const [, key, value = ''] = SETTING.exec(line) ?? [];
    if (name && own(file.settings, name) === undefined) {
      section = {};
      setOwn(file.settings, name, section);
    } else if (!key || own(section, key) !== undefined || value.endsWith('\\')) return undefined;
    else if (section === file.settings && value.includes('$')) return undefined;
    else setOwn(section, key, value.trim());
  }
  return file;
}

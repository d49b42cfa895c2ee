// What stands in the place of a secret: a variable, a template or a lookup.

const VARIABLE =
  /^\$([A-Z_][A-Z\d_]*|[a-z]+(_[a-z]+)+|\{[\w.]+(:-?|:\?.*)?\}|\{(env|file|vault):[^}]*\}|\(\w+( .*)?\)|__\w+\{.*\})$/s;
const TEMPLATE = /^(\{\{.*\}\}|[#%]\{.*\}|%\(\w+\)s|<%.*%>|<\/?[a-z_ -]+>|<path:[^<>]+>|:'\w+'|\*{3,}|\(masked.*\))$/s;
const LOOKUP =
  /^((var|local|data|env|process\.env)\.[\w.]+|[a-zA-Z_.]{3,}[([](["'$].*|\d+)[)\]]|(vault|ref\+\w+|file|env):[/\w].*)$/s;

/**
 * A reference to a secret, such as `${PASSWORD}`. A variable with a default does not count, since the default may be
 * secret.
 */
export const isReference = (value: string) => [VARIABLE, TEMPLATE, LOOKUP].some((pattern) => pattern.test(value));

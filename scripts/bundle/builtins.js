import { parseSync } from 'rolldown/utils';

function declarationOf({ source, specifiers }) {
  const module = `process.getBuiltinModule(${source.raw})`;
  const named = specifiers.filter(({ imported }) => imported);
  const fields = named.map(({ imported, local }) => `${imported.name}: ${local.name}`);
  const bindings = [
    ...specifiers.filter(({ imported }) => !imported).map(({ local }) => local.name),
    ...(fields.length > 0 ? [`{ ${fields.join(', ')} }`] : []),
  ];
  return bindings.map((binding) => `const ${binding} = ${module};`).join(' ');
}

/** A plugin that takes only the named exports of Node's own modules. `import` reads them all, and so loads the lazy ones. */
export const takeFromBuiltins = () => ({
  name: 'take-from-builtins',
  renderChunk: (code, { fileName }) =>
    parseSync(fileName, code)
      .program.body.filter(({ type, source }) => type === 'ImportDeclaration' && source.value.startsWith('node:'))
      .reduceRight((text, node) => text.slice(0, node.start) + declarationOf(node) + text.slice(node.end), code),
});

// The site file's text: what the page was given, with only the changed statements written anew.
const KEY_ORDER = ["id", "floor", "floors", "z_m"];
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const floorsOf = (items) => items.filter((item) => item.title === "floor");

/** One floor at z = 0 stays an [area], which has no id. */
const isArea = (items, [only, other] = floorsOf(items)) => Boolean(!other && only.isArea && !only.values.z_m);

function toml(value) {
  if (Array.isArray(value)) return `[${value.map(toml).join(", ")}]`;
  return JSON.stringify(value.toWellFormed?.() ?? value).replaceAll("\x7f", "\\u007f");
}

function tableText(title, values, table = { statements: [], values: {} }) {
  const header = `${title === "area" || title === "radio" ? `[${title}]` : `[[${title}]]`}\n`;
  const written = (key, comment) => `${key} = ${toml(values[key])}${comment ? `  ${comment}` : ""}\n`;
  const lines = table.statements.map(({ key, text, comment }) => {
    if (key === null) return table.title !== title && text.trimStart().startsWith("[") ? header.replace("\n", comment ? `  ${comment}\n` : "\n") : text;
    if (same(values[key], table.values[key])) return text;
    return values[key] == null ? comment && `${comment}\n` : written(key, comment);
  });
  const added = [...new Set([...KEY_ORDER, ...Object.keys(values)])]
    .filter((key) => values[key] != null && !table.statements.some((statement) => statement.key === key));
  lines.splice(table.statements.findLastIndex(({ key }) => key !== null) + 1, 0, ...added.map((key) => written(key)));
  return (table.statements.length ? "" : `\n${header}`) + lines.join("");
}

function siteText(items, tables) {
  const [area, several] = [isArea(items), floorsOf(items).length > 1];
  const textOf = (item) => {
    const values = { ...item.values };
    if (item.title === "floor" && area) return tableText("area", { ...values, id: null, z_m: null, loss_db: null }, tables[item.table]);
    if (values.floor !== undefined || (several && ["wall", "zone"].includes(item.title))) values.floor = item.on;
    return tableText(item.title, values, tables[item.table]);
  };
  const byTable = new Map(items.map((item) => [item.table, item]));
  const parts = tables.map((table, index) => ({
    title: table.title === "area" ? "floor" : table.title,
    text: !table.title ? table.statements.map(({ text }) => text).join("") : byTable.has(index) ? textOf(byTable.get(index)) : "",
  }));
  for (const title of ["floor", "radio", "stairs", "wall", "zone", "anchor"]) {
    const text = items.filter((item) => item.title === title && item.table === undefined).map(textOf).join("");
    (parts.findLast((part) => part.title === title) ?? parts[parts.push({ text: "" }) - 1]).text += text;
  }
  return parts.map(({ text }) => text).join("");
}

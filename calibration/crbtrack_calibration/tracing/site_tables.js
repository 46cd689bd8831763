// The items as the site file's tables, which `crbtrack calibrate merge` writes.
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const floorsOf = (items) => items.filter((item) => item.title === "floor");

/** One floor at z = 0 stays an [area], which has no id. */
const isArea = (items, [only, other] = floorsOf(items)) => Boolean(!other && only.isArea && !only.values.z_m);

/** Each is [title, values], under a name that stays the same through every edit. */
function tablesOf(items) {
  const [area, several] = [isArea(items), floorsOf(items).length > 1];
  return Object.fromEntries(items.map((item, index) => {
    const isTheArea = area && item.title === "floor";
    const values = { ...item.values, ...(isTheArea ? { id: null, z_m: null, loss_db: null } : {}) };
    if (values.floor !== undefined || (several && ["wall", "zone"].includes(item.title))) values.floor = item.on;
    const given = Object.entries(values).filter(([, value]) => value != null);
    return [item.table ?? `new ${item.uid ?? index}`, [isTheArea ? "area" : item.title, Object.fromEntries(given)]];
  }));
}

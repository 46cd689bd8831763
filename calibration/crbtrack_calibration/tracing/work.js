// The items being edited, with undo, and a draft in the browser's storage that outlives the page.
const MOST_UNDOS = 200;
const MOST_SAVES = 10;
const copy = (value) => JSON.parse(JSON.stringify(value));

class Work {
  constructor(site, onchange) {
    Object.assign(this, { site, onchange, key: `crbtrack trace ${site.path}`, undos: [], redos: [], saves: [] });
    this.items = site.items.map((item, index) => ({ ...copy(item), uid: `${site.made_ms} ${index}` }));
    this.saved = copy(this.items);
    this.now = this.start = JSON.stringify(this.items);
  }

  get isSaved() { return this.now === JSON.stringify(this.saved); }

  add(title, on, values, more = {}) {
    const item = { title, on, values, isNew: true, uid: `${Date.now()} ${Math.random()}`, ...more };
    this.items.push(item);
    return item;
  }

  /** Call it after each change to `items`. */
  commit() {
    const now = JSON.stringify(this.items);
    if (now !== this.now) {
      this.undos = [...this.undos.slice(-MOST_UNDOS), this.now];
      [this.now, this.redos] = [now, []];
    }
    this.keep();
  }

  undo(from = this.undos, to = this.redos) {
    if (!from.length) return;
    to.push(this.now);
    this.items = JSON.parse((this.now = from.pop()));
    this.keep();
  }

  redo() { this.undo(this.redos, this.undos); }

  markSaved() {
    Object.assign(this, { saved: copy(this.items), saves: [...this.saves, copy(tablesOf(this.items))].slice(-MOST_SAVES) });
    this.keep();
  }

  keep() {
    const { items, saved, saves } = this;
    try {
      // One Undo takes back all that was restored, so the draft stays until there is other work.
      if (this.undos.length || (this.redos.length && !this.isRestored)) localStorage.setItem(this.key, JSON.stringify({ made_ms: this.site.made_ms, items, saved, saves }));
    } catch {
      // Storage is off or full, which leaves the question before the page closes.
    }
    this.onchange();
  }

  restore() {
    let draft;
    try {
      draft = JSON.parse(localStorage.getItem(this.key));
    } catch {
      return;
    }
    if (draft?.made_ms === this.site.made_ms) {
      Object.assign(this, { items: draft.items, saved: draft.saved, saves: draft.saves });
    } else if (draft) {
      this.replay(draft.saved, draft.items);
    }
    this.now = JSON.stringify(this.items);
    this.isRestored = this.now !== this.start;
    if (this.isRestored) this.undos.push(this.start);
  }

  /** Makes an earlier page's unsaved changes again, in this page's newer file. */
  replay(before, after) {
    const identity = ({ title, on, values }) => JSON.stringify([title, values.id ?? [on, values.line_m, values.polygon_m]]);
    const own = new Map(this.items.map((item) => [identity(item), item]));
    const [was, now] = [before, after].map((items) => new Map(items.map((item) => [item.uid, item])));
    const gone = new Set(before.filter(({ uid }) => !now.has(uid)).map((item) => own.get(identity(item))));
    const renamed = new Map();
    this.items = this.items.filter((item) => !gone.has(item));
    for (const item of after.filter((one) => !same(one, was.get(one.uid)))) {
      const old = was.get(item.uid) ?? { ...item, values: {} };
      const target = own.get(identity(old));
      if (!target || gone.has(target)) {
        this.items.push({ ...item, table: undefined });
        continue;
      }
      const keys = Object.keys({ ...old.values, ...item.values }).filter((key) => !same(old.values[key], item.values[key]));
      // One picture's scale and origin say nothing of another's.
      const isSamePicture = keys.includes("picture") || target.values.picture === item.values.picture;
      for (const key of keys.filter((one) => isSamePicture || one !== "picture_m")) target.values[key] = item.values[key];
      if (isSamePicture) target.needs = item.needs;
      if (item.title === "floor") renamed.set(target.on, item.on);
      target.on = item.on;
    }
    const floors = floorsOf(this.items).map(({ on }) => on);
    for (const item of this.items.filter(({ on }) => on !== undefined && !floors.includes(on))) item.on = renamed.get(item.on) ?? floors[0];
    if (!floors.length) this.items = JSON.parse(this.start);
  }
}

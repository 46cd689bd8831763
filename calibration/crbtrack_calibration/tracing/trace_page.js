// The page's state, and the buttons and keys that change it.
const SITE = JSON.parse($("data").textContent);
const MOST_PROBLEMS = 12;

const page = {
  tool: "select",
  corners: [], // of the shape being drawn
  material: { ...Object.values(MATERIALS)[0] },
  anchorHeight_m: 2.4,

  get floor() { return work.items.find(({ uid }) => uid === this.floorUid) ?? floorsOf(work.items)[0]; },
  get chosen() { return work.items.find(({ uid }) => uid === this.chosenUid); },
  get shown() { return itemsOn(work.items, this.floor.on); },
  get ghosts() { return floorsOf(work.items).filter((floor) => floor !== this.floor && !floor.needs?.length); },
  get isPlacing() { return this.tool === "scale" || this.tool === "origin"; },

  add(title, values) { return work.add(title, this.floor.on, values); },

  remove(item) { work.items = work.items.filter((other) => other !== item); },

  say(text, isAlarm = true) { Object.assign($("hint"), { textContent: text, className: isAlarm ? "alarm" : "" }); },

  choose(item, focus = false) {
    this.chosenUid = item?.uid;
    showFields(item ? fieldsOf(item) : this.tool === "wall" ? materialFields(this.material) : [], focus);
    view.redraw();
  },

  use(tool) {
    Object.assign(this, { tool, corners: [], guide: null });
    this.choose(null);
    this.say(TOOLS[tool].hint, false);
    showTools();
  },

  /** Opens a storey at its next step. */
  show(floor) {
    this.floorUid = floor.uid;
    this.use(floor.needs?.[0] ?? (floor.values.polygon_m ? "select" : "outline"));
    showFields(storeyFields(floor), false, $("storey"));
    showFields([radioField()], false, $("radio"));
    refresh();
    this.fit();
  },

  fit() {
    const bounds = images.has(this.floor.values.picture) && this.floor.values.picture_m;
    const items = bounds && this.floor.needs?.length ? [] : [...this.shown, ...(bounds ? [] : this.ghosts)];
    view.fit([...(bounds ? [bounds.slice(0, 2), bounds.slice(2)] : []), ...items.flatMap(cornersOf)]);
  },
};

function paint() {
  const { floor, corners, pointer, chosen } = page;
  const isPlaced = !floor.needs?.length;
  view.storey(isPlaced ? page.shown : [{ ...floor, values: { ...floor.values, polygon_m: null } }], images, chosen);
  if (isPlaced) {
    view.line(page.ghosts.flatMap(shapeOf), "#888", { closed: true, width: 1, dash: [6, 4] });
    const arm_m = 40 / view.pxPerM;
    view.line([[[arm_m, 0], [0, 0], [0, arm_m]]], "#c00");
    view.mark([arm_m, 0], "#c00", "x", 2);
    view.mark([0, arm_m], "#c00", "y", 2);
  }
  const drawn = page.guide && !corners.length ? page.guide : TOOLS[page.tool].done && pointer ? [...corners, pointer] : corners;
  view.line([drawn], COLOURS.chosen);
  for (const corner of [...drawn, ...(chosen ? linesOf(chosen).flat() : [])]) view.mark(corner, COLOURS.chosen, "", 3.5);
}

function hover(at, event) {
  page.pointer = TOOLS[page.tool].done ? snapped(at, event) : at;
  const [x, y] = page.pointer.map((value) => value.toFixed(2));
  const length = page.corners.length ? `length ${distance(page.corners.at(-1), page.pointer).toFixed(2)} m, ` : "";
  $("place").textContent = page.floor.needs?.length ? "" : `${length}x ${x} m, y ${y} m`;
}

function showTools() {
  const { needs = [], values } = page.floor;
  for (const [name, element] of Object.entries(toolButtons)) {
    const isPlacing = name === "scale" || name === "origin";
    element.ariaPressed = name === page.tool;
    element.disabled = isPlacing ? !images.has(values.picture)
      : needs.length > 0 || (name === "hole" && !values.polygon_m) || (name === "stairs" && floorsOf(work.items).length < 2);
  }
}

function refresh() {
  const floors = floorsOf(work.items);
  page.problems = [...problemsOf(work.items, SITE.limits)].sort((a, b) => Boolean(a.isDoubt) - Boolean(b.isDoubt));
  const reveal = ({ item }) => () => {
    page.show(floors.find(({ on }) => on === item.on) ?? page.floor);
    if (!["floor", "radio"].includes(item.title)) page.choose(item);
  };
  $("problems").replaceChildren(...page.problems.slice(0, MOST_PROBLEMS)
    .map((problem) => make("li", { className: problem.isDoubt ? "doubt" : "", onclick: reveal(problem) }, problem.text)));
  // The buttons stay, as one may be half clicked when a field loses the focus.
  const tabs = $("storeys");
  while (tabs.children.length > floors.length) tabs.lastChild.remove();
  floors.forEach((floor, i) => Object.assign(tabs.children[i] ?? tabs.appendChild(button("")), {
    textContent: floor.on, ariaPressed: floor === page.floor, hidden: isArea(work.items), onclick: () => { finish(); page.show(floor); },
  }));
  [$("undo").disabled, $("redo").disabled, $("drop").hidden] = [!work.undos.length, !work.redos.length, floors.length < 2];
  showTools();
  view.redraw();
}

function stepThroughHistory(step) {
  if (step === "undo" && page.corners.length) return page.corners.pop(), view.redraw();
  const [before, { tool }, { centre, pxPerM }] = [JSON.stringify([page.floor.uid, page.floor.values.picture_m]), page, view];
  work[step]();
  page.show(page.floor);
  if (before !== JSON.stringify([page.floor.uid, page.floor.values.picture_m])) return;
  Object.assign(view, { centre, pxPerM });
  if (!toolButtons[tool].disabled) page.use(tool);
}

function addStorey() {
  const { picture, picture_m } = copy(page.floor.values);
  const id = freeId("floor", "floor ");
  const floor = work.add("floor", id, { id, z_m: null, picture, picture_m }, { needs: [...(page.floor.needs ?? [])] });
  work.commit();
  page.show(floor);
}

function dropStorey() {
  const { on } = page.floor;
  const camera = page.shown.find(({ title, values, place_m }) => title === "camera" && (place_m || values.floor));
  if (camera) return page.say(`${nameOf(camera)} is on this storey. Remove it from the site file first.`);
  for (const { values } of page.shown.filter(({ title }) => title === "stairs")) values.floors = values.floors.filter((id) => id !== on);
  work.items = work.items.filter((item) => (item.title === "stairs" ? item.values.floors.length > 1 : item.on !== on || item.title === "camera"));
  for (const item of work.items.filter((one) => one.on === on)) item.on = item.values.floors?.[0] ?? page.floor.on;
  work.commit();
  page.show(page.floor);
}

function save() {
  finish();
  const refusal = page.problems.find(({ isDoubt }) => !isDoubt);
  if (refusal) return page.say(`The site is not ready to save. ${refusal.text}`);
  work.markSaved();
  // Each save has its own name, so that the command shown cannot pick up an earlier one.
  const download = `${SITE.stem}-traced-${new Date().toTimeString().slice(0, 8).replaceAll(":", "")}.json`;
  const text = JSON.stringify({ format_version: 1, site: SITE.path, versions: [SITE.tables, ...work.saves] });
  make("a", { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download }).click();
  $("command").textContent = `crbtrack calibrate merge "${SITE.path}" "${download}"`;
  $("next").hidden = false;
  page.say(`Saved among your downloads. Now run: ${$("command").textContent}`, false);
}

const work = new Work(SITE, refresh);
const view = new PlanView($("plan"), { paint, hover, click, grab });
const images = imagesOf(SITE.pictures, () => view.redraw());
const toolButtons = Object.fromEntries(Object.entries(TOOLS).map(([name, { label }]) => [
  name, $("tools").appendChild(button(label, () => { finish(); page.use(name); }, { id: name })),
]));
const actions = {
  undo: () => stepThroughHistory("undo"), redo: () => stepThroughHistory("redo"), add: addStorey, drop: dropStorey,
  in: () => view.zoom(1.5), out: () => view.zoom(1 / 1.5), fit: () => page.fit(), save,
};
for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
$("plan").ondblclick = (event) => toggleCorner(view.toPlan([event.offsetX, event.offsetY]));
$("plan").onpointerleave = () => { page.pointer = null; view.redraw(); };

onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.target.matches("input:not([type])")) return key === "enter" ? $("plan").focus() : undefined;
  const back = () => {
    if (page.corners.pop() || !page.chosen || ["floor", "camera"].includes(page.chosen.title)) return;
    page.remove(page.chosen);
    page.choose(null);
    work.commit();
  };
  const action = event.ctrlKey || event.metaKey
    ? { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo, s: save }[key]
    : { enter: page.corners.length && finish, escape: () => page.use(page.tool), backspace: back, delete: back, "+": actions.in, "-": actions.out }[key];
  if (!action) return;
  event.preventDefault();
  action();
  view.redraw();
};
onbeforeunload = (event) => { if (!work.isSaved || page.corners.length) event.preventDefault(); };

// Chromium may give a local file an empty storage if it is asked while the page is still being read.
onload = () => {
  work.restore();
  page.show(floorsOf(work.items).find(({ needs }) => needs?.length) ?? page.floor);
  if (work.isRestored) page.say("Your earlier work in this browser is back. To start from the file instead, press Undo.", false);
};

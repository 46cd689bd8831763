// The form fields of the storey and of the chosen item.
// Usual losses at 2.4 GHz, as a start: `calibrate radio` fits the real ones.
const MATERIALS = {
  "Plasterboard, 3 dB": { loss_db: 3 },
  "Glass, 2 dB": { loss_db: 2, transparent: true },
  "Brick, 8 dB": { loss_db: 8 },
  "Concrete, 12 dB": { loss_db: 12 },
  "Metal, blocks radio": { blocks: true },
};
const KINDS = { "Not said yet": undefined, "Signal strength (BLE, WiFi)": "rss", "Range (UWB, FTM)": "range", "Time difference": "tdoa", "Angle of arrival": "aoa" };
const LONGEST_ID = 200;

const $ = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const button = (text, onclick, more = {}) => make("button", { type: "button", onclick, ...more }, text);

/** `set` may return why it refuses the value. */
function field(label, input, set) {
  input.onchange = () => {
    const refusal = set(input) ?? "";
    input.setCustomValidity(refusal);
    if (refusal) page.say(`${label}: ${refusal}`);
    else work.commit();
  };
  return make("label", {}, make("span", {}, label), Object.assign(input, { name: label }));
}

function numberField(label, value, lowest, highest, set) {
  return field(label, make("input", { value: value ?? "", inputMode: "decimal" }), (input) => {
    const number = /^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)\s*(m|dB)?\s*$/i.test(input.value) ? parseFloat(input.value.replace(",", ".")) : NaN;
    if (!(number >= lowest && number <= highest)) return `give a number from ${lowest} to ${highest}.`;
    set(number);
  });
}

const tickField = (label, checked, set) => field(label, make("input", { type: "checkbox", checked }), (input) => void set(input.checked));

function choiceField(label, names, chosen, set) {
  const options = names.map((name) => make("option", { value: name, selected: name === chosen }, name));
  return field(label, make("select", {}, ...options), (select) => void set(select.value));
}

function idField(item) {
  return field("Id", make("input", { value: item.values.id, maxLength: LONGEST_ID }), (input) => {
    const [old, id] = [item.values.id, input.value.trim()];
    if (!id) return "it cannot be empty.";
    if (work.items.some((other) => other !== item && other.title === item.title && other.values.id === id)) return `another ${item.title} is called “${id}”.`;
    item.values.id = id;
    for (const other of work.items) {
      if (item.title === "anchor" && other.values.reference === old) other.values.reference = id;
      if (item.title === "floor" && other.on === old) other.on = id;
      if (item.title === "floor" && other.title === "stairs") other.values.floors = other.values.floors.map((one) => (one === old ? id : one));
    }
  });
}

/** Of the chosen wall, or of those that are drawn next. */
function materialFields(values) {
  const own = () => ({ loss_db: values.loss_db, transparent: values.transparent || undefined, blocks: values.blocks || undefined });
  const set = (material) => {
    Object.assign(values, material);
    showFields(page.chosen ? fieldsOf(page.chosen) : materialFields(values));
  };
  const name = Object.keys(MATERIALS).find((one) => same(MATERIALS[one], own())) ?? "Other";
  return [
    choiceField("Material", [...Object.keys(MATERIALS), "Other"], name, (one) => one in MATERIALS && set({ loss_db: undefined, transparent: undefined, blocks: undefined, ...MATERIALS[one] })),
    numberField("Loss (dB)", values.loss_db, 0, 200, (loss_db) => set({ loss_db, blocks: undefined })),
    tickField("See-through", Boolean(values.transparent), (ticked) => set({ transparent: ticked || undefined })),
  ];
}

function anchorFields({ values: { position_m } }) {
  const z_m = () => heightOf(page.floor);
  return [
    numberField("Height (m)", rounded(position_m[2] - z_m()), 0, 100, (height_m) => { position_m[2] = rounded(z_m() + (page.anchorHeight_m = height_m)); }),
    ...["x", "y"].map((name, axis) => numberField(`${name} (m)`, position_m[axis], -1e8, 1e8, (value) => { position_m[axis] = value; })),
  ];
}

function fieldsOf(item) {
  const { title, values } = item;
  const act = (text, change) => button(text, () => { change(); page.choose(null); work.commit(); });
  if (title === "floor") {
    return (values.holes_m ?? []).map((hole, i) => act(`Delete hole ${i + 1}, at (${hole[0].join(", ")})`, () => {
      values.holes_m = values.holes_m.length > 1 ? values.holes_m.toSpliced(i, 1) : undefined;
    }));
  }
  const joined = (floor) => tickField(`Serves ${floor.on}`, values.floors.includes(floor.on), (ticked) => {
    values.floors = floorsOf(work.items).map(({ on }) => on).filter((id) => (id === floor.on ? ticked : values.floors.includes(id)));
  });
  return [
    ...(values.id === undefined ? [] : [idField(item)]),
    ...(title === "wall" ? materialFields(values) : title === "anchor" ? anchorFields(item) : title === "stairs" ? floorsOf(work.items).map(joined) : []),
    ...(title === "camera" ? [] : [act(`Delete this ${title === "stairs" ? "flight" : title}`, () => page.remove(item))]),
  ];
}

function storeyFields(floor) {
  const { values } = floor;
  const raise = (z_m) => {
    for (const { values: { position_m } } of page.shown.filter(({ title }) => title === "anchor")) position_m[2] = rounded(position_m[2] + z_m - heightOf(floor));
    values.z_m = z_m;
    if (page.shown.some(({ place_m }) => place_m)) page.say("Its anchors have moved with it, but its cameras have not. Calibrate their poses again.");
  };
  const show = (picture) => {
    const [width, height] = SITE.pictures[picture]?.size_px ?? [];
    const [left, bottom, right] = values.picture_m ?? [0, 0, 20];
    Object.assign(values, width ? { picture, picture_m: [left, bottom, right, bottom + ((right - left) * height) / width] } : { picture: undefined, picture_m: undefined });
    floor.needs = width ? ["scale", "origin"] : [];
    page.show(floor);
  };
  const pictures = [...new Set([values.picture ?? "(none)", ...Object.keys(SITE.pictures), "(none)"])];
  const picture = choiceField("Picture", pictures, pictures[0], show);
  return isArea(work.items) ? [picture] : [idField(floor), numberField("Level, z (m)", values.z_m === null ? "" : heightOf(floor), -1e4, 1e4, raise), picture];
}

function radioField() {
  const radio = () => work.items.find(({ title }) => title === "radio");
  const name = Object.keys(KINDS).find((one) => KINDS[one] === radio()?.values.kind?.trim().toLowerCase());
  return choiceField("Anchors measure", Object.keys(KINDS), name, (one) => { (radio() ?? work.add("radio", undefined, {})).values.kind = KINDS[one]; });
}

function showFields(fields, focus = false, box = $("fields")) {
  for (const input of box.querySelectorAll("input")) input.onchange = null; // removing a field would fire it
  box.replaceChildren(...fields);
  if (focus) box.querySelector("input").select();
}

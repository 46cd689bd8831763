// The page's state: what the server last said, and what the user has chosen.

import { CameraView } from "./camera.js";
import { deviceRows, devicesOf, eventRows, roomRows, setText, showRows, tagRows, tally } from "./lists.js";
import { Plan } from "./plan.js";
import { get, json, poll, Refused, token } from "./server.js";
import { Viewport } from "./viewport.js";
import { certainty, clock, counted, isProblem, matcher, named, place, standing } from "./words.js";

const LOST_MS = 4000, MOST_ROWS = 300, TAP_PX = 22, CLOSE_PX_PER_M = 18;
const $ = (id) => document.getElementById(id);

let site, state, floor, answeredMs = performance.now(), events = [], eventsKey, pictures = new Map();
let tab = "tags", chosen = null, marked = null, isDue = false;
export const viewport = new Viewport($("plan"), redraw, tap);
const plan = new Plan($("plan"), viewport), camera = new CameraView();

const chosenTag = () => (chosen === null ? undefined : (state.tags.find((tag) => tag.id === chosen) ?? { id: chosen, seen: [] }));
const placedHere = () => state.tags.filter((tag) => tag.xy_m && tag.floor === floor.id);

// A room's whole name means that room, and not also those whose names begin with it.
function foundTags() {
  const text = $("search").value, matches = matcher(text);
  const isRoom = site.floors.some((one) => one.zones.some((zone) => zone.id === text));
  if (isRoom) return state.tags.filter((tag) => tag.zone === text || matches(tag.id));
  return state.tags.filter((tag) => matches(tag.id, tag.zone, tag.floor));
}

async function update() {
  if (!$("login").hidden) return;
  const latest = await json("state");
  if (latest.run !== site?.run) {
    site = await json("site");
    [pictures, eventsKey] = [new Map(), null];
    document.title = `${site.name} · crbtrack`;
    setText($("name"), site.name);
    showFloor(site.floors.find((one) => one.id === floor?.id) ?? site.floors[0]);
    const sides = [0, 1, 2, 3].map((side) => Math[side < 2 ? "min" : "max"](...site.floors.map((one) => one.bounds_m[side])));
    viewport.fit(sides);
  }
  const before = state && chosenTag();
  [state, answeredMs] = [latest, performance.now()];
  document.querySelector("main").hidden = false;
  // The plan follows the chosen tag, also upstairs, unless the user has turned away from it.
  if (before?.xy_m && before.floor === floor.id && viewport.shows(before.xy_m) && chosenTag().xy_m) reveal(chosenTag());
  show();
}

async function updateEvents() {
  const query = chosen === null ? { find: $("search").value.trim() } : { tag: chosen };
  const key = JSON.stringify([query, state?.events]);
  if (tab !== "events" || key === eventsKey) return;
  [events, eventsKey] = [await json("events", query), key];
  show();
}

function showFloor(next) {
  floor = next;
  if (!next.picture_m || pictures.has(next)) return;
  pictures.set(next, null);
  get(`plan/${site.floors.indexOf(next)}`)
    .then(async (response) => response.ok && pictures.set(next, await createImageBitmap(await response.blob())))
    .then(redraw, () => pictures.delete(next));
}

function reveal({ floor: id, xy_m: xy }, pxPerM) {
  showFloor(site.floors.find((one) => one.id === id));
  viewport.reveal(xy, pxPerM);
}

function choose(id, pxPerM = CLOSE_PX_PER_M) {
  [chosen, marked] = [id, null];
  const tag = chosenTag(), at = tag?.xy_m ? tag : tag?.last;
  if (at) reveal(at, pxPerM);
  refreshEvents();
  show();
  if (tag && pxPerM) scrollTo(0, 0);
}

function tap([u, v]) {
  const away = (tag) => Math.hypot(...viewport.toScreen(tag.xy_m).map((px, axis) => px - [u, v][axis]));
  choose(placedHere().filter((tag) => away(tag) < TAP_PX).sort((a, b) => away(a) - away(b))[0]?.id ?? null, 0);
}

function markDevice({ kind, id }) {
  for (const one of site.floors) {
    const device = (kind === "Camera" ? one.cameras : one.anchors).find((own) => own.id === id);
    if (device) reveal({ floor: one.id, xy_m: device.xy_m }, CLOSE_PX_PER_M);
  }
  marked = `${kind} ${id}`;
  show();
  scrollTo(0, 0);
}

function openRoom(zone, { id }) {
  $("search").value = zone.id;
  reveal({ floor: id, xy_m: zone.label.slice(0, 2) }, CLOSE_PX_PER_M);
  openTab("tags");
}

function openTab(name) {
  tab = name;
  $("scroll").scrollTop = 0;
  refreshEvents();
  show();
}

function show() {
  if (!state) return;
  const found = foundTags(), tag = chosenTag(), problems = devicesOf(state).filter(isProblem).length;
  const perFloor = tally(found, "floor");
  $("floors").hidden = site.floors.length < 2;
  showRows($("floors"), site.floors.toSorted((a, b) => a.z_m - b.z_m).map((one) => ({
    key: one.id, title: one.id ?? "", aside: String(perFloor.get(one.id) ?? 0), isChosen: one === floor,
    choose: () => { showFloor(one); show(); },
  })));
  setText($("clock"), clock(state.time_s));
  setText($("problems"), counted(problems, "problem"));
  $("problems").hidden = !problems;
  setText($("tab-health").lastChild, problems ? String(problems) : "");
  setText($("tab-tags").lastChild, found.length.toLocaleString());
  $("tab-rooms").hidden = $("tab-events").hidden = !site.floors.some((one) => one.zones.length);
  for (const button of $("tabs").children) button.ariaPressed = button.dataset.tab === tab;
  document.body.classList.toggle("finding", Boolean($("search").value) && !tag && !marked);

  $("chosen").hidden = !tag;
  $("controls").hidden = !state.cameras.length;
  if (tag) for (const [id, text] of [["id", tag.id], ["place", place(tag)], ["detail", certainty(tag)]]) setText($(`chosen-${id}`), text);
  camera.follow(tag);
  showList(found);
  showStanding();
  redraw();
}

function showList(found) {
  const matches = matcher($("search").value);
  const rows = {
    tags: () => tagRows(found, chosen, choose),
    rooms: () => roomRows(site.floors, state.tags, matches, openRoom),
    events: () => eventRows(events, choose),
    health: () => deviceRows(devicesOf(state).filter((one) => matches(one.id, one.kind, one.condition)), markDevice),
  }[tab]();
  showRows($("rows"), rows.slice(0, MOST_ROWS));
  let note = rows.length ? "" : $("search").value ? "Nothing here matches the search." : "Nothing yet.";
  if (rows.length > MOST_ROWS) note = `${(rows.length - MOST_ROWS).toLocaleString()} more. Search to find them.`;
  if (tab === "events" && chosen !== null) note = `${rows.length ? "These are the" : "There are no"} recent events of ${named(chosen)}.`;
  setText($("more"), note);
}

function showStanding() {
  if (!$("login").hidden) return;
  const silenceMs = performance.now() - answeredMs;
  if (!state && silenceMs < LOST_MS) return;
  const [name, tone, notice, isOld] = standing(state, silenceMs < LOST_MS ? null : silenceMs / 1000);
  setText($("status"), name);
  setText($("notice"), notice);
  $("status").className = `pill ${tone}`;
  Object.assign($("notice"), { className: tone, hidden: !notice });
  document.body.classList.toggle("old", isOld);
}

function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    if (!state) return;
    const problems = new Set(devicesOf(state).filter(isProblem).map(({ kind, id }) => `${kind} ${id}`));
    const found = new Set(foundTags().filter((tag) => tag.floor === floor.id));
    plan.draw({ floor, picture: pictures.get(floor), tags: placedHere(), found, chosen: chosenTag(), problems, marked });
  });
}

function askForToken(error) {
  if (!(error instanceof Refused)) return console.warn(error);
  document.querySelector("main").hidden = $("notice").hidden = $("problems").hidden = true;
  Object.assign($("status"), { className: "pill soft", textContent: "Locked" });
  $("login").hidden = false;
  $("refused").hidden = !token.get();
  $("token").focus();
}

const refresh = poll(update, 200, askForToken), refreshEvents = poll(updateEvents, 1000);
setInterval(showStanding, 500);
document.addEventListener("visibilitychange", refresh);
$("login").onsubmit = (event) => {
  event.preventDefault();
  token.set($("token").value.trim());
  [$("token").value, $("login").hidden, answeredMs] = ["", true, performance.now()];
  refresh();
};
$("search").oninput = () => state && choose(null);
$("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  const exact = state.tags.find((tag) => tag.id === $("search").value.trim());
  if (exact) choose(exact.id);
  else $("rows").firstChild?.click();
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && state) choose(null);
  if (event.key === "/" && event.target.localName !== "input") {
    event.preventDefault();
    $("search").focus();
  }
};
for (const button of $("tabs").children) button.onclick = () => openTab(button.dataset.tab);
$("problems").onclick = () => {
  $("search").value = "";
  openTab("health");
  $("lists").scrollIntoView({ block: "nearest" });
};
$("close").onclick = () => choose(null);
$("closer").onclick = () => viewport.zoomBy(1.6);
$("farther").onclick = () => viewport.zoomBy(1 / 1.6);
$("fit").onclick = () => viewport.fit();

// The rows of each list, and keeping them on the page.

import { byName, clock, counted, health, isProblem, named, place, toneOf } from "./words.js";

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const kept = new WeakMap();

// Each row keeps its button, so that a click or the focus survives an update.
export function showRows(parent, rows) {
  const [before, now] = [kept.get(parent) ?? new Map(), new Map()];
  for (const row of rows) now.set(row.key, before.get(row.key) ?? newButton(row));
  for (const [key, button] of before) if (!now.has(key)) button.remove();
  let next = parent.firstChild;
  for (const row of rows) {
    const button = now.get(row.key);
    if (button === next) next = next.nextSibling;
    else parent.insertBefore(button, next);
    button.onclick = row.choose;
    if (button.ariaPressed !== String(row.isChosen ?? null)) button.ariaPressed = row.isChosen ?? null;
    for (const part of button.children) {
      if (part.localName === "i") part.className = `dot ${row.tone}`;
      else setText(part, row[part.className]);
    }
  }
  kept.set(parent, now);
}

function newButton(row) {
  const button = document.createElement("button");
  if (row.tone) button.append(document.createElement("i"));
  for (const className of ["title", "aside", "detail"].filter((name) => name in row)) {
    button.append(Object.assign(document.createElement("span"), { className }));
  }
  return button;
}

export function tally(tags, key) {
  const counts = new Map();
  for (const tag of tags) if (tag.xy_m) counts.set(tag[key], (counts.get(tag[key]) ?? 0) + 1);
  return counts;
}

export const tagRows = (tags, chosen, choose) =>
  tags
    .toSorted((a, b) => !a.xy_m - !b.xy_m || byName(a.id, b.id))
    .map((tag) => ({
      key: `tag ${tag.id}`,
      tone: toneOf(tag),
      title: tag.id,
      aside: { seen: "camera", radio: "radio", soft: "" }[toneOf(tag)],
      detail: place(tag),
      isChosen: tag.id === chosen,
      choose: () => choose(tag.id),
    }));

export function roomRows(floors, tags, matches, choose) {
  const counts = tally(tags, "zone");
  return floors
    .flatMap((floor) => floor.zones.filter((zone) => matches(zone.id, floor.id)).map((zone) => [zone, floor]))
    .sort(([a], [b]) => byName(a.id, b.id))
    .map(([zone, floor]) => ({
      key: `room ${zone.id}`,
      tone: counts.has(zone.id) ? "radio" : "soft",
      title: zone.id,
      aside: counts.has(zone.id) ? counted(counts.get(zone.id), "tag") : "no tags",
      detail: floor.id ?? "",
      choose: () => choose(zone, floor),
    }));
}

export const eventRows = (events, choose) =>
  events.map((event) => ({
    key: JSON.stringify(event),
    tone: event.event === "enter" ? "ok" : "soft",
    title: event.tag,
    aside: clock(event.time_s),
    detail: `${event.event === "enter" ? "Entered" : event.cause === "silent" ? "Fell silent in" : "Left"} ${named(event.zone)}`,
    choose: () => choose(event.tag),
  }));

export const devicesOf = (state) => [
  ...state.cameras.map((one) => ({ ...one, kind: "Camera" })),
  ...state.anchors.map((one) => ({ ...one, kind: "Anchor" })),
];

export const deviceRows = (devices, choose) =>
  devices
    .toSorted((a, b) => isProblem(b) - isProblem(a))
    .map((device) => ({
      key: `${device.kind} ${device.id}`,
      tone: { ok: "ok", idle: "soft", silent: "bad", faulty: "bad" }[device.condition],
      title: device.id,
      aside: device.rate_hz === null ? "" : `${device.rate_hz.toFixed(device.rate_hz < 10 ? 1 : 0)} ${device.kind === "Camera" ? "frames" : "readings"}/s`,
      detail: `${device.kind} · ${health(device)}`,
      choose: () => choose(device),
    }));

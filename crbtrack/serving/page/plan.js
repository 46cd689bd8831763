// Drawing one floor and its tags. A canvas, since a thousand regions would be too slow as elements.

import { seenBy, toneOf } from "./words.js";

const FONT = "system-ui, sans-serif", LONGEST_LABEL = 18;
const LABEL_PX2 = 3000; // with less of the floor than this for each tag, names would hide the plan
const ANCHOR = new Path2D("M0 -5L5 4H-5Z"), CAMERA = new Path2D("M-7 -4H2V-1L8 -5V5L2 1V4H-7Z");

export class Plan {
  constructor(canvas, viewport) {
    Object.assign(this, { canvas, viewport, pen: canvas.getContext("2d") });
  }

  // `problems` and `marked` hold "Camera ID" and "Anchor ID". Tags that are not `found` are faint.
  draw({ floor, picture, tags, found, chosen, problems, marked }) {
    const { canvas, pen, viewport } = this, style = getComputedStyle(canvas), colours = new Map();
    this.colour = (name) => colours.get(name) ?? colours.set(name, style.getPropertyValue(`--${name}`)).get(name);
    [canvas.width, canvas.height] = viewport.size.map((side) => Math.round(side * devicePixelRatio));
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { lineJoin: "round", lineCap: "round", textBaseline: "middle" });
    this.taken = [];

    this.paint(this.path(floor.shape), { fill: "floor" });
    if (picture) this.picture(picture, floor.picture_m);
    for (const zone of floor.zones) this.paint(this.path(zone.shape), { fill: "zone", alpha: 0.07, line: "zone", lineAlpha: 0.5, width: 1 });
    for (const stairs of floor.stairs) this.paint(this.path(stairs), { fill: "zone", alpha: 0.2 });
    for (const { id, view } of floor.cameras) {
      const isLit = marked === `Camera ${id}` || (chosen && seenBy(chosen).includes(id));
      if (isLit) this.paint(this.path(view), { fill: "seen", alpha: 0.09 });
    }
    const crowd = Math.min(1, Math.sqrt(12 / Math.max(found.size, 1))); // many regions must not hide the plan
    for (const tag of tags.filter((one) => found.has(one))) {
      this.paint(this.path(tag.region), { fill: toneOf(tag), alpha: 0.13 * crowd, line: toneOf(tag), lineAlpha: 0.35 * crowd, width: 1 });
    }
    if (chosen?.xy_m && chosen.floor === floor.id) this.paint(this.path(chosen.region), { fill: "chosen", alpha: 0.18, line: "chosen", width: 1.5 });
    const wallPx = Math.min(Math.max(0.12 * viewport.pxPerM, 1), 5);
    this.paint(this.path(floor.shape), { line: "wall", width: wallPx });
    for (const { line_m: line, transparent } of floor.walls) {
      this.paint(this.path([line.flat()], false), { line: transparent ? "glass" : "wall", width: wallPx });
    }

    const labels = [];
    for (const [kind, devices, symbol] of [["Anchor", floor.anchors, ANCHOR], ["Camera", floor.cameras, CAMERA]]) {
      for (const { id, xy_m: xy, heading = [1, 0] } of devices) {
        const tone = problems.has(`${kind} ${id}`) ? "bad" : marked === `${kind} ${id}` ? "chosen" : "zone";
        const scale = tone === "zone" ? Math.min(viewport.pxPerM / 20, 1.2) : 1.5;
        this.symbol(symbol, xy, scale, Math.atan2(-heading[1], heading[0]), { fill: tone });
        if (tone !== "zone") labels.push([id, xy, tone]);
      }
    }
    for (const zone of floor.zones) this.zoneName(zone);
    const dotPx = Math.min(Math.max(0.25 * viewport.pxPerM, 2.5), 6);
    for (const tag of tags) this.dot(tag.xy_m, dotPx, toneOf(tag), toneOf(tag) === "seen", found.has(tag) ? 1 : 0.2);
    const at = chosen?.xy_m ? chosen : chosen?.last;
    if (at && at.floor === floor.id) {
      this.dot(at.xy_m, 8, "chosen", at === chosen, 1);
      this.label(at === chosen ? chosen.id : `last known: ${chosen.id}`, at.xy_m, "chosen");
    }
    for (const label of labels) this.label(...label);
    const named = tags.filter((tag) => found.has(tag) && tag !== chosen && viewport.shows(tag.xy_m));
    if (named.length * LABEL_PX2 <= this.shownArea(floor.bounds_m)) {
      for (const [u, v] of named.map((tag) => viewport.toScreen(tag.xy_m))) this.taken.push([u - 3, u + 3, v]);
      for (const tag of named) this.label(tag.id, tag.xy_m, "ink");
    }
    this.scaleBar();
  }

  shownArea([left, bottom, right, top]) {
    const { size } = this.viewport, [first, last] = [[left, top], [right, bottom]].map((xy) => this.viewport.toScreen(xy));
    const [width, height] = size.map((side, axis) => Math.min(last[axis], side) - Math.max(first[axis], 0));
    return width * height;
  }

  path(rings, isClosed = true) {
    const path = new Path2D(), scale = this.viewport.pxPerM, [u, v] = this.viewport.toScreen([0, 0]);
    for (const ring of rings) {
      for (let i = 0; i < ring.length; i += 2) path[i ? "lineTo" : "moveTo"](u + scale * ring[i], v - scale * ring[i + 1]);
      if (isClosed) path.closePath();
    }
    return path;
  }

  paint(path, { fill, alpha = 1, line, lineAlpha = 1, width }) {
    if (fill) Object.assign(this.pen, { fillStyle: this.colour(fill), globalAlpha: alpha }).fill(path, "evenodd");
    if (line) Object.assign(this.pen, { strokeStyle: this.colour(line), globalAlpha: lineAlpha, lineWidth: width }).stroke(path);
    this.pen.globalAlpha = 1;
  }

  picture(bitmap, [left, bottom, right, top]) {
    const [u, v] = this.viewport.toScreen([left, top]), scale = this.viewport.pxPerM;
    Object.assign(this.pen, { globalAlpha: matchMedia("(prefers-color-scheme: dark)").matches ? 0.2 : 0.5, imageSmoothingQuality: "medium" });
    this.pen.drawImage(bitmap, u, v, scale * (right - left), scale * (top - bottom));
    this.pen.globalAlpha = 1;
  }

  symbol(shape, xy, scale, turn, how) {
    const path = new Path2D();
    path.addPath(shape, new DOMMatrix().translate(...this.viewport.toScreen(xy)).rotate((turn * 180) / Math.PI).scale(scale));
    this.paint(path, how);
  }

  dot(xy, radiusPx, tone, isSolid, alpha) {
    const path = new Path2D(), [u, v] = this.viewport.toScreen(xy);
    path.arc(u, v, isSolid ? radiusPx : 0.75 * radiusPx, 0, 2 * Math.PI);
    this.paint(path, { fill: isSolid ? tone : "card", alpha, line: isSolid ? "card" : tone, lineAlpha: alpha, width: isSolid ? 1 : radiusPx / 2 });
  }

  zoneName({ id, label: [x, y, widthM] }) {
    const pen = Object.assign(this.pen, { font: `12px ${FONT}`, textAlign: "center", fillStyle: this.colour("soft") });
    if (pen.measureText(id).width < widthM * this.viewport.pxPerM - 4) pen.fillText(id, ...this.viewport.toScreen([x, y]));
  }

  // To the right of its place, or else to the left. One that would cover another, or a tag, is left out.
  label(id, xy, tone) {
    const pen = Object.assign(this.pen, { font: `600 12px ${FONT}`, textAlign: "left", lineWidth: 3 });
    const text = id.length > LONGEST_LABEL ? `${id.slice(0, LONGEST_LABEL - 9)}…${id.slice(-8)}` : id;
    const [u, v] = this.viewport.toScreen(xy), width = pen.measureText(text).width;
    const isFree = (left) => left > 0 && left + width < this.viewport.size[0] && !this.taken.some(([a, b, y]) => left < b && left + width > a && Math.abs(v - y) < 13);
    const left = [u + 11, u - 11 - width].find(isFree);
    if (left === undefined) return;
    this.taken.push([left, left + width, v]);
    Object.assign(pen, { strokeStyle: this.colour("card"), fillStyle: this.colour(tone) }).strokeText(text, left, v);
    pen.fillText(text, left, v);
  }

  scaleBar() {
    const { pxPerM, size } = this.viewport, power = 10 ** Math.floor(Math.log10(90 / pxPerM));
    const lengthM = power * [5, 2, 1].find((step) => step * power * pxPerM <= 90.1), [end, v] = [12 + lengthM * pxPerM, size[1] - 8];
    this.paint(new Path2D(`M12 ${v - 4}V${v}H${end}V${v - 4}`), { line: "soft", width: 1 });
    Object.assign(this.pen, { font: `11px ${FONT}`, textAlign: "left", fillStyle: this.colour("soft") }).fillText(`${+lengthM.toPrecision(1)} m`, end + 5, v - 2);
  }
}

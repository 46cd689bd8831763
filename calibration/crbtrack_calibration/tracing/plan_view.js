// One storey on a canvas, to zoom, pan and point at. Items are as plan_data.py describes them.
const COLOURS = { floor: "#0072b2", wall: "#d55e00", glass: "#2fa8d5", zone: "#6a3d9a", stairs: "#009e73", anchor: "#111", camera: "#777", chosen: "#f0f" };
const SNAP_PX = 9;
const DRAG_PX = 4; // a hand that clicks moves this far

const shapeOf = ({ values }) => (values.polygon_m ? [values.polygon_m, ...(values.holes_m ?? [])] : []);
const linesOf = (item) => (item.values.line_m ? [item.values.line_m] : shapeOf(item));
const placeOf = (item) => item.values.position_m ?? item.place_m;
const cornersOf = (item) => (placeOf(item) ? [placeOf(item)] : linesOf(item).flat());
const sidesOf = (item) => linesOf(item).flatMap((line) => edgesOf(line, item.title !== "wall"));
const itemsOn = (items, id) => items.filter((item) => (item.title === "stairs" ? item.values.floors.includes(id) : item.on === id));
const imagesOf = (pictures, onload) => new Map(
  Object.entries(pictures).map(([name, { src }]) => [name, Object.assign(new Image(), { src, onload })]),
);

class PlanView {
  /** `user` has paint(), hover(at, event) and click(at, event). Its grab(at) may return {move, drop} to take a drag. */
  constructor(canvas, user) {
    Object.assign(this, { canvas, user, pen: canvas.getContext("2d"), centre: [0, 0], pxPerM: 30 });
    let press = null;
    const at = (event) => this.toPlan([event.offsetX, event.offsetY]);
    canvas.onpointerdown = (event) => {
      if (event.button > 1) return;
      canvas.setPointerCapture(event.pointerId);
      press = { at: at(event), button: event.button };
    };
    canvas.onmousedown = (event) => { this.isDoubleClick = event.detail > 1; }; // pointer events do not count
    canvas.onpointermove = (event) => {
      if (press && !press.isDrag && distance(at(event), press.at) * this.pxPerM > DRAG_PX) {
        Object.assign(press, { isDrag: true, grip: press.button === 0 && user.grab?.(press.at) });
      }
      if (press?.grip) press.grip.move(at(event), event);
      else if (press?.isDrag) this.centre = plus(this.centre, minus(press.at, at(event)));
      else user.hover(at(event), event);
      this.redraw();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (press?.grip) press.grip.drop();
      else if (press?.button === 0 && !press.isDrag && event.type === "pointerup") user.click(at(event), event);
      press = null;
      this.redraw();
    };
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), at(event));
    }, { passive: false });
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  get middle() { return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]; }
  get reach() { return SNAP_PX / this.pxPerM; }
  toScreen([x, y]) { return plus(this.middle, [x - this.centre[0], this.centre[1] - y], this.pxPerM); }
  toPlan([u, v]) { return plus(this.centre, [u - this.middle[0], this.middle[1] - v], 1 / this.pxPerM); }

  zoom(factor, about = this.centre) {
    factor = Math.min(Math.max(this.pxPerM * factor, 1e-3), 1e4) / this.pxPerM;
    this.pxPerM *= factor;
    this.centre = plus(about, minus(this.centre, about), 1 / factor);
    this.redraw();
  }

  fit(points) {
    const [left, bottom, right, top] = boundsOf(points.length ? points : [[0, 0], [20, 12]]);
    this.centre = [(left + right) / 2, (bottom + top) / 2];
    this.pxPerM = 1.85 * Math.min(this.middle[0] / (right - left || 1), this.middle[1] / (top - bottom || 1));
    this.redraw();
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      [this.canvas.width, this.canvas.height] = this.middle.map((half) => Math.round(2 * half * devicePixelRatio));
      this.pen.scale(devicePixelRatio, devicePixelRatio);
      Object.assign(this.pen, { font: "13px system-ui, sans-serif", lineJoin: "round", imageSmoothingQuality: "medium" });
      this.user.paint();
    });
  }

  line(lines, colour, { width = 2, closed = false, fill = 0, dash = [] } = {}) {
    const { pen } = this;
    pen.beginPath();
    for (const line of lines) {
      line.forEach((point, i) => pen[i ? "lineTo" : "moveTo"](...this.toScreen(point)));
      if (closed) pen.closePath();
    }
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: width, globalAlpha: fill }).setLineDash(dash);
    if (fill) pen.fill("evenodd");
    pen.globalAlpha = 1;
    pen.stroke();
    pen.setLineDash([]);
  }

  mark(point, colour, text = "", radius = 5) {
    const { pen } = this;
    const [u, v] = this.toScreen(point);
    Object.assign(pen, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 3, textAlign: radius ? "left" : "center" }).beginPath();
    pen.arc(u, v, radius, 0, 2 * Math.PI);
    pen.stroke();
    pen.fill();
    pen.strokeText(text, u + 1.5 * radius, v - 1.5 * radius);
    pen.fillText(text, u + 1.5 * radius, v - 1.5 * radius);
  }

  /** A storey's items, over its picture. */
  storey(items, images, chosen) {
    const floor = items.find((item) => item.title === "floor");
    const image = images.get(floor.values.picture);
    if (image?.complete) {
      const [left, bottom, right, top] = floor.values.picture_m;
      this.pen.drawImage(image, ...this.toScreen([left, top]), (right - left) * this.pxPerM, (top - bottom) * this.pxPerM);
    }
    for (const title of ["floor", "zone", "stairs", "wall", "camera", "anchor"]) {
      for (const item of items.filter((one) => one.title === title && (cornersOf(one).length || one.values.outline))) {
        const { id, outline, transparent, blocks } = item.values;
        const colour = COLOURS[item === chosen ? "chosen" : transparent ? "glass" : title];
        if (placeOf(item)) this.mark(placeOf(item), colour, title === "camera" ? `camera ${id}` : id);
        else if (title === "wall") this.line(linesOf(outline ? floor : item), colour, { width: blocks ? 6 : 4, closed: outline });
        else this.line(shapeOf(item), colour, { closed: true, fill: title === "floor" ? 0.06 : 0.12, width: title === "floor" ? 3 : 1.5 });
        if (title === "zone" || title === "stairs") {
          const [left, bottom, right, top] = boundsOf(item.values.polygon_m);
          this.mark([(left + right) / 2, bottom + (top - bottom) * (id === undefined ? 0.25 : 0.5)], colour, id ?? "stairs", 0);
        }
      }
    }
  }

  /** The corner near a point; else the point moved onto a guide [start, way], onto an edge, or onto both. */
  snap(point, corners, edges = [], guides = []) {
    const near = (points) => least(points.filter((one) => one && distance(one, point) <= this.reach), (one) => distance(one, point));
    const feet = guides.map(([start, way]) => plus(start, way, dot(minus(point, start), way) / dot(way, way)));
    const held = guides.filter((_, i) => distance(feet[i], point) <= this.reach);
    const close = edges.filter((edge) => distanceTo([edge], point) <= this.reach);
    const across = held.map(([start, way], i) => {
      const [foot, span] = [feet[guides.indexOf(held[i])], (2 * this.reach) / Math.hypot(...way)];
      return [plus(foot, way, -span), plus(foot, way, span)];
    });
    const meetings = (others) => held.flatMap(([start, way]) => others.map((edge) => Math.abs(cross(way, minus(...edge))) > TOUCH_M && meeting(start, way, edge)));
    const best = near(corners) ?? near(meetings(close)) ?? near(meetings(across)) ?? near(close.map((edge) => nearestOn(edge, point))) ?? near(feet);
    return (best ?? point).slice(0, 2).map(rounded);
  }
}

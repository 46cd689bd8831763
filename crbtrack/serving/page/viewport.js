// Which part of the plan a canvas shows, and moving it by mouse, wheel and fingers.

const MARGIN_PX = 28, TAP_PX = 6, MOST_ZOOM = 60;

export class Viewport {
  zoom = 1; // 1 shows the whole floor
  centre = [0, 0];
  bounds = [0, 0, 1, 1];
  size = [1, 1];
  #pointers = new Map();
  #movedPx = 0;

  constructor(canvas, onChange, onTap) {
    Object.assign(this, { canvas, onChange });
    const at = (event) => [event.offsetX, event.offsetY];
    new ResizeObserver(() => {
      if (canvas.clientWidth) this.size = [canvas.clientWidth, canvas.clientHeight];
      onChange();
    }).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), at(event));
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#movedPx = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, at(event));
    };
    canvas.onpointermove = (event) => this.#pointers.has(event.pointerId) && this.#drag(event.pointerId, at(event));
    canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointerup = (event) => {
      if (this.#pointers.delete(event.pointerId) && this.#movedPx < TAP_PX) onTap(at(event));
    };
  }

  get pxPerM() {
    const [left, bottom, right, top] = this.bounds;
    const [width, height] = this.size.map((side) => Math.max(side - 2 * MARGIN_PX, 1));
    return this.zoom * Math.min(width / (right - left), height / (top - bottom));
  }

  toScreen([x, y]) {
    const scale = this.pxPerM;
    return [this.size[0] / 2 + scale * (x - this.centre[0]), this.size[1] / 2 - scale * (y - this.centre[1])];
  }

  shows(xy, marginPx = 0) {
    return this.toScreen(xy).every((px, axis) => px >= marginPx && px <= this.size[axis] - marginPx);
  }

  fit(bounds = this.bounds) {
    Object.assign(this, { bounds, zoom: 1 });
    this.moveTo([(bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2]);
  }

  // Come near enough to tell tags apart, and bring this place into view.
  reveal(xy, pxPerM = 0) {
    const isFar = this.pxPerM < pxPerM;
    if (isFar) this.zoom *= pxPerM / this.pxPerM;
    if (isFar || (this.zoom > 1 && !this.shows(xy, MARGIN_PX))) this.moveTo(xy);
  }

  moveTo(xy) {
    this.centre = xy.map((value, axis) => Math.min(Math.max(value, this.bounds[axis]), this.bounds[axis + 2]));
    this.canvas.classList.toggle("zoomed", this.zoom > 1);
    this.onChange();
  }

  zoomBy(factor, [u, v] = this.size.map((side) => side / 2)) {
    const before = this.pxPerM;
    this.zoom = Math.min(this.zoom * factor, MOST_ZOOM);
    if (this.zoom <= 1) return this.fit();
    const shift = 1 / before - 1 / this.pxPerM;
    this.moveTo([this.centre[0] + (u - this.size[0] / 2) * shift, this.centre[1] - (v - this.size[1] / 2) * shift]);
  }

  #drag(id, to) {
    const from = this.#pointers.get(id), other = [...this.#pointers].find(([own]) => own !== id)?.[1];
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.#pointers.set(id, to);
    this.#movedPx += apart(from, to);
    if (other) this.zoomBy(apart(to, other) / Math.max(apart(from, other), 1), other);
    else if (this.zoom > 1) this.moveTo([this.centre[0] - (to[0] - from[0]) / this.pxPerM, this.centre[1] + (to[1] - from[1]) / this.pxPerM]);
  }
}

// Plane geometry. A point is [x, y], and a shape is a list of rings: its outline, then its holes.
const TOUCH_M = 1e-7;

const plus = (a, b, times = 1) => [a[0] + times * b[0], a[1] + times * b[1]];
const minus = (a, b) => plus(a, b, -1);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1];
const cross = (a, b) => a[0] * b[1] - a[1] * b[0];
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const rounded = (value) => Math.round(value * 1000) / 1000 + 0;
const edgesOf = (line, closed) => (closed ? line : line.slice(1)).map((_, i) => [line[i], line[(i + 1) % line.length]]);
const borderOf = (shape) => shape.flatMap((ring) => edgesOf(ring, true));
const areaOf = (ring) => Math.abs(edgesOf(ring, true).reduce((sum, [a, b]) => sum + cross(minus(a, ring[0]), minus(b, ring[0])), 0)) / 2;

function least(things, measure) {
  let best, bestValue = Infinity;
  for (const thing of things) {
    const value = measure(thing);
    if (value < bestValue) [best, bestValue] = [thing, value];
  }
  return best;
}

function boundsOf(points) {
  const side = (axis, sign) => least(points, (point) => sign * point[axis])[axis];
  return [side(0, 1), side(1, 1), side(0, -1), side(1, -1)];
}

function nearestOn([a, b], point) {
  const way = minus(b, a);
  return plus(a, way, Math.min(Math.max(dot(minus(point, a), way) / (dot(way, way) || 1), 0), 1));
}

const distanceTo = (edges, point) => edges.reduce((m, edge) => Math.min(m, distance(nearestOn(edge, point), point)), Infinity);

/** Where a line through `start` along `way` meets an edge, if it does. */
function meeting(start, way, [a, b]) {
  const share = cross(minus(start, a), way) / cross(minus(b, a), way);
  return share >= 0 && share <= 1 ? plus(a, minus(b, a), share) : undefined;
}

function areWithin(one, other, reach) {
  for (const axis of [0, 1]) {
    const [a, b, c, d] = [one[0][axis], one[1][axis], other[0][axis], other[1][axis]];
    if (Math.min(a, b) > Math.max(c, d) + reach || Math.min(c, d) > Math.max(a, b) + reach) return false;
  }
  const met = meeting(one[0], minus(one[1], one[0]), other) ?? other[0];
  return [met, other[0], other[1]].some((p) => distanceTo([one], p) <= reach) || one.some((p) => distanceTo([other], p) <= reach);
}

/** The x at which a shape's border crosses this y, in order: it is inside between each pair. */
const crossingsAt = (shape, y) => borderOf(shape)
  .filter(([a, b]) => a[1] > y !== b[1] > y)
  .map(([a, b]) => a[0] + ((y - a[1]) * (b[0] - a[0])) / (b[1] - a[1]))
  .sort((a, b) => a - b);

const contains = (shape, [x, y]) => crossingsAt(shape, y).filter((at) => at > x).length % 2 === 1;

function sharedSpans(one, other, y) {
  const [xs, others, spans] = [crossingsAt(one, y), crossingsAt(other, y), []];
  for (let i = 0; i < xs.length; i += 2) {
    for (let j = 0; j < others.length; j += 2) spans.push([Math.max(xs[i], others[j]), Math.min(xs[i + 1], others[j + 1])]);
  }
  return spans.filter(([left, right]) => right - left > TOUCH_M);
}

/** Whether two shapes share any area; or, given a radius, room for a disc of about that size. */
function overlap(one, other, radius = 0) {
  const [a, b] = [boundsOf(one[0]), boundsOf(other[0])];
  const [low, high] = [Math.max(a[1], b[1]), Math.min(a[3], b[3])];
  const step = Math.max(radius / 8, (high - low) / 2000);
  const border = radius ? borderOf([...one, ...other]) : [];
  for (let y = low + step / 2; y < high && high - low > TOUCH_M; y += step) {
    for (const [left, right] of sharedSpans(one, other, y)) {
      for (let x = left + 0.9 * radius; x < right - 0.9 * radius; x += Math.max(step, (right - left) / 2000)) {
        if (distanceTo(border, [x, y]) >= 0.9 * radius) return true;
      }
    }
  }
  return false;
}

function areNear(one, other, reach) {
  const border = borderOf(other);
  return contains(other, one[0][0]) || contains(one, other[0][0])
    || borderOf(one).some((edge) => border.some((another) => areWithin(edge, another, reach)));
}

/** Why a shape is not a simple polygon, or nothing. */
function faultOf(shape) {
  const rings = shape.map((ring) => ring.filter((point, i) => distance(point, ring.at(i - 1)) > 0));
  const borders = rings.map((ring) => edgesOf(ring, true));
  for (const [r, edges] of borders.entries()) {
    for (let i = 0; i < edges.length; i++) {
      for (let j = i + 2; j < edges.length - (i === 0); j++) {
        if (areWithin(edges[i], edges[j], TOUCH_M)) return r ? "has a hole that crosses itself" : "crosses itself";
      }
    }
    if (edges.length < 3 || areaOf(rings[r]) < TOUCH_M) return r ? "has a hole with no area" : "has no area";
    if (r && (!contains([rings[0]], rings[r][0]) || edges.some((edge) => borders[0].some((e) => areWithin(edge, e, TOUCH_M))))) {
      return "has a hole that is not wholly inside it";
    }
    if (r && rings.slice(1, r).some((ring) => areNear([ring], [rings[r]], TOUCH_M))) return "has two holes that touch";
  }
}

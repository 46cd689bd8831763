// What the mouse does on the plan. `page`, `work` and `view` are in trace_page.js.
const CORNERS_HINT = "Click each corner, and the first again to finish. For a rectangle, click two opposite corners and press Enter.";

/** A tool takes `clicks` points, or `fewest` and more, and is then `done` with them. */
const TOOLS = {
  scale: { label: "Scale", clicks: 2, hint: "Click both ends of a length that you know, the longer the better, then type it.", done: askLength },
  origin: { label: "Origin", clicks: 1, hint: "Click the point that is (0, 0); x runs to the right and y up. On every storey it must be the same point of the building.", done: setOrigin },
  outline: { label: "Outline", fewest: 2, closed: true, hint: `The edge of the floor. ${CORNERS_HINT}`, done(ring) { page.floor.values.polygon_m = ring; page.floor.isNew = true; page.use("wall"); } },
  hole: { label: "Hole", fewest: 2, closed: true, hint: `Where nobody can be, such as a shaft or a rack. ${CORNERS_HINT}`, done(ring) { (page.floor.values.holes_m ??= []).push(ring); } },
  wall: { label: "Wall", fewest: 2, hint: "Choose the material, then click each corner, and the last again to finish. Leave a gap for a door, or cut it afterwards.", done(line_m) { page.add("wall", { line_m, ...page.material }); } },
  door: { label: "Door", clicks: 2, hint: "Click both sides of a door, on one stretch of wall, to cut a gap.", done: cutDoor },
  stairs: { label: "Stairs", fewest: 2, closed: true, hint: `Stairs, a lift or a ramp. ${CORNERS_HINT}`, done: addStairs },
  zone: { label: "Zone", fewest: 2, closed: true, hint: `A room, or any place with a name. ${CORNERS_HINT}`, done(polygon_m) { page.choose(page.add("zone", { id: freeId("zone", "zone "), polygon_m }), true); } },
  anchor: { label: "Anchor", clicks: 1, hint: "Click where an anchor hangs, then type its id, as your logger writes it, and its height over the floor.", done: addAnchor },
  select: { label: "Select", hint: "Click a thing to change or delete it, and drag it or a corner to move it. Double-click a side to add a corner, or a corner to remove it." },
};

function freeId(title, stem) {
  const taken = new Set(work.items.filter((item) => item.title === title).map(({ values }) => values.id));
  for (let number = 1; ; number++) if (!taken.has(stem + number)) return stem + number;
}

function addAnchor([[x, y]]) {
  page.choose(page.add("anchor", { id: freeId("anchor", "a"), position_m: [x, y, rounded(heightOf(page.floor) + page.anchorHeight_m)] }), true);
}

function addStairs(polygon_m) {
  const floors = floorsOf(work.items);
  const at = floors.indexOf(page.floor);
  page.choose(page.add("stairs", { floors: floors.slice(Math.max(at - 1, 0)).slice(0, 2).map(({ on }) => on), polygon_m }));
}

function cutDoor(ends) {
  for (const wall of page.shown.filter(({ values }) => values.line_m)) {
    const line = wall.values.line_m;
    const at = edgesOf(line).findIndex((edge) => ends.every((end) => distanceTo([edge], end) <= view.reach));
    if (at < 0) continue;
    const [near, far] = ends.map((end) => nearestOn(line.slice(at), end).map(rounded)).sort((a, b) => distance(a, line[at]) - distance(b, line[at]));
    const parts = [[...line.slice(0, at + 1), near], [far, ...line.slice(at + 1)]]
      .map((part) => part.filter((corner, i) => !i || distance(corner, part[i - 1]) > 0))
      .filter((part) => part.length > 1);
    if (parts[1]) page.add("wall", { ...wall.values, line_m: parts[1] }).isNew = wall.isNew;
    if (parts[0]) wall.values.line_m = parts[0];
    else page.remove(wall);
    return;
  }
  page.say("Those two points are not on one stretch of wall.");
}

/** Moves the picture, with what was traced on it in this page. What the file had stays where it was measured. */
function movePicture(factor, shift, step) {
  const { floor } = page;
  const moved = (point) => plus(shift, point, factor);
  const bounds = floor.values.picture_m;
  floor.values.picture_m = [...moved(bounds.slice(0, 2)), ...moved(bounds.slice(2))].map((value) => +value.toFixed(4));
  for (const item of work.items.filter((one) => one.isNew && one.on === floor.on)) {
    for (const corner of cornersOf(item)) corner.splice(0, 2, ...moved(corner).map(rounded));
  }
  floor.needs = floor.needs?.filter((need) => need !== step);
  view.centre = moved(view.centre);
  view.pxPerM /= factor;
}

function askLength(ends) {
  page.guide = ends;
  showFields([numberField("This length (m)", "", 0.01, 1e6, (length_m) => {
    movePicture(length_m / distance(...ends), [0, 0], "scale");
    page.use(page.floor.needs?.length ? "origin" : "select");
  })], true);
}

function setOrigin([point]) {
  const place = [0, 0];
  movePicture(1, minus(place, point), "origin");
  page.use(page.floor.needs?.[0] ?? (page.floor.values.polygon_m ? "select" : "outline"));
  showFields(["x", "y"].map((name, axis) => numberField(`That point’s ${name} (m)`, 0, -1e7, 1e7, (value) => {
    movePicture(1, minus(place.with(axis, value), place));
    place[axis] = value;
  })));
}

/** Corners and sides attract, also another storey's outline; so do right angles. Shift turns that off. */
function snapped(at, event, neighbours = page.corners, without = null) {
  if (event.shiftKey || page.tool === "anchor" || without?.title === "anchor") return at.map(rounded);
  const others = [...page.shown, ...(page.isPlacing ? [] : page.ghosts)]
    .filter((item) => item !== without && !placeOf(item) && (item.isNew || !page.isPlacing));
  const [last, previous] = [neighbours.at(-1), neighbours.at(-2)];
  const guides = last ? [neighbours[0], last].flatMap((start) => [[start, [1, 0]], [start, [0, 1]]]) : [];
  if (previous && !without) guides.push([last, [previous[1] - last[1], last[0] - previous[0]]]);
  return view.snap(at, [...others.flatMap(cornersOf), ...(without ? [] : neighbours), ...(page.isPlacing ? [] : [[0, 0]])], others.flatMap(sidesOf), guides);
}

function itemAt(at) {
  const away = (item) => (placeOf(item) ? distance(placeOf(item), at) : distanceTo(sidesOf(item.values.outline ? page.floor : item), at));
  for (const titles of [["anchor"], ["wall"], ["zone", "stairs", "floor"]]) {
    const item = least(page.shown.filter((one) => titles.includes(one.title)), away);
    if (item && away(item) <= view.reach) return item;
  }
  const around = page.shown.filter((item) => shapeOf(item).length && contains([item.values.polygon_m], at));
  around.sort((a, b) => areaOf(a.values.polygon_m) - areaOf(b.values.polygon_m));
  return around[(around.indexOf(page.chosen) + 1) % around.length]; // another click reaches the one beneath
}

function cornerAt(item, at) {
  const corner = item && least(cornersOf(item), (one) => distance(one, at));
  return corner && distance(corner, at) <= view.reach ? corner : undefined;
}

function click(at, event) {
  const [tool, { corners }] = [TOOLS[page.tool], page];
  if (!tool.done) {
    const isOnChosen = page.chosen && (cornerAt(page.chosen, at) || distanceTo(sidesOf(page.chosen), at) <= view.reach);
    return isOnChosen || page.choose(itemAt(at));
  }
  // The second click of a double click must not begin another shape.
  if (!corners.length && view.isDoubleClick) return;
  const point = snapped(at, event);
  const [isLast, isFirst] = [corners.at(-1), corners[0]].map((corner) => corner && distance(corner, point) === 0);
  if (!isLast && !(isFirst && tool.closed)) corners.push(point);
  if (corners.length === tool.clicks || (tool.fewest && (isLast || isFirst))) finish();
}

function finish() {
  const tool = TOOLS[page.tool];
  if (!(page.corners.length >= (tool.clicks ?? tool.fewest))) return;
  const corners = page.corners.splice(0);
  const [[x, y], [otherX, otherY] = []] = corners;
  tool.done(tool.closed && corners.length === 2 ? [[x, y], [otherX, y], [otherX, otherY], [x, otherY]] : corners);
  work.commit();
}

function grab(at) {
  if (page.tool !== "select") return null;
  // Inside a shape that is not chosen, a drag pans: most of the plan is inside one.
  const { chosen } = page;
  const isHeld = (item) => item && (cornerAt(item, at) || (item.title !== "floor" && distanceTo(sidesOf(item), at) <= view.reach));
  const item = isHeld(chosen) || (chosen && chosen.title !== "floor" && contains(shapeOf(chosen), at)) ? chosen : [itemAt(at)].find(isHeld);
  if (!item) return null;
  page.choose(item);
  const corner = cornerAt(item, at);
  const line = linesOf(item).find((one) => one.includes(corner)) ?? [];
  const index = line.indexOf(corner);
  const held = corner ? cornersOf(item).filter((one) => distance(one, corner) === 0) : cornersOf(item);
  const neighbours = line.length ? [line.at(index - 1), line[(index + 1) % line.length]].filter((one) => !held.includes(one)) : [];
  const starts = copy(held);
  return {
    move(to, event) {
      const place = (i) => (corner ? snapped(to, event, neighbours, item) : plus(starts[i], minus(to, at)).map(rounded));
      held.forEach((one, i) => one.splice(0, 2, ...place(i)));
    },
    drop() { page.choose(item); work.commit(); },
  };
}

function toggleCorner(at) {
  if (page.tool !== "select" || !page.chosen) return;
  const closed = page.chosen.title !== "wall";
  const corner = cornerAt(page.chosen, at);
  for (const line of linesOf(page.chosen)) {
    const side = corner ? -1 : edgesOf(line, closed).findIndex((edge) => distanceTo([edge], at) <= view.reach);
    if (side >= 0) line.splice(side + 1, 0, at.map(rounded));
    else if (line.includes(corner) && line.length > 2 + closed) line.splice(line.indexOf(corner), 1);
  }
  work.commit();
}

// What crbtrack would refuse in the site, as in io/site_building.py, and what is merely doubtful.
const WIDEST_PLAN_M = 2000;
const FARTHEST_M = 1e8;

const nameOf = ({ title, values }) => (values.id === undefined ? `${title === "wall" ? "A wall" : "A flight of stairs"}` : `The ${title} “${values.id}”`);
const heightOf = (floor) => floor.values.z_m ?? 0;

/** Each is {item, text}; one that the file would load with has `isDoubt`. */
function* problemsOf(items, { most, slack_m, headroom_m, sourceFloors }) {
  const floors = floorsOf(items);
  const area = isArea(items);
  const sound = new Map(floors.filter((one) => shapeOf(one).length && !faultOf(shapeOf(one))).map((one) => [one.on, shapeOf(one)]));
  const [counts, ids] = [{}, new Set()];
  const anchors = new Set(items.filter(({ title }) => title === "anchor").map(({ values }) => values.id));
  for (const id of sourceFloors.filter((one) => !floors.some(({ on }) => on === one))) {
    yield { item: floors[0], text: `A [[source]] names the floor “${id}”, which is gone. Keep that id, or change the source’s floors afterwards.` };
  }
  for (const item of items) {
    const { title, values } = item;
    const says = (text, isDoubt) => ({ item, text: `${title === "floor" && area ? "The floor" : title === "radio" ? "The radio" : nameOf(item)} ${text}.`, isDoubt });
    const [shape, ground] = [shapeOf(item), sound.get(item.on)];
    const fault = shape.length && !(title === "floor" && ground) && faultOf(shape);
    if ((counts[title] = (counts[title] ?? 0) + 1) === most[title] + 1) yield says(`is over the limit of ${most[title]}`);
    if (linesOf(item).some((line) => line.length > most.corner)) yield says(`has over ${most.corner} corners`);
    if (cornersOf(item).flat().some((value) => !(Math.abs(value) <= FARTHEST_M))) yield says("is too far from the origin");
    if (fault) yield says(fault);
    if (values.id !== undefined && ids.size === ids.add(`${title} ${values.id}`).size) yield says("has the id of another");
    if (values.reference && !anchors.has(values.reference)) yield says(`has the reference “${values.reference}”, which is no anchor`, true);
    if (title === "floor") {
      if (item.needs?.length) yield says(`needs its picture’s ${item.needs.join(" and ")}`);
      if (values.z_m === null) yield says("needs its level, z");
      if (!shape.length) yield says("needs an outline");
      const width_m = values.picture_m && values.picture_m[2] - values.picture_m[0];
      if (width_m > WIDEST_PLAN_M) yield says(`has a picture ${Math.round(width_m)} m wide. Was the known length in millimetres? Set the scale again`, true);
      const others = floors.filter((other) => other !== item && sound.has(other.on) && ground && other.values.z_m !== null);
      for (const other of others.filter((one) => floors.indexOf(one) < floors.indexOf(item) && values.z_m !== null)) {
        if (Math.abs(heightOf(item) - heightOf(other)) < headroom_m && overlap(ground, sound.get(other.on), slack_m / 2)) {
          yield says(`overlaps “${other.on}” with no room between them. Give each its level, z`);
        }
      }
      if (others.length && !others.some((other) => areNear(ground, sound.get(other.on), slack_m))) yield says("is over or beside no other. Is its origin the same point of the building? If not, set it again", true);
      const isWing = others.some((other) => Math.abs(heightOf(item) - heightOf(other)) < headroom_m && areNear(ground, sound.get(other.on), slack_m));
      if (others.length && !isWing && !items.some((one) => one.title === "stairs" && one.values.floors.includes(item.on))) yield says("has no stairs", true);
    } else if (title === "zone" && ground && !fault && !overlap(shape, ground)) {
      yield says("is wholly off its floor");
    } else if (title === "wall" && ground && !area) {
      const border = borderOf([ground[0]]);
      if (values.line_m?.some((corner) => !contains([ground[0]], corner) && distanceTo(border, corner) > slack_m)) yield says(`has a corner outside the floor “${item.on}”`);
    } else if (title === "stairs" && !fault) {
      if (values.floors.length < 2) yield says("needs two floors or more");
      for (const id of values.floors) if (sound.has(id) && !areNear(shape, sound.get(id), slack_m)) yield says(`does not reach the floor “${id}”`);
    } else if (title === "anchor") {
      const z_m = heightOf(floors.find((floor) => floor.on === item.on));
      const over = floors.find((floor) => heightOf(floor) >= z_m + headroom_m && heightOf(floor) < values.position_m[2] && sound.has(floor.on) && contains(sound.get(floor.on), values.position_m));
      if (over) yield says(`is higher than the floor “${over.on}” above it`, true);
    }
  }
}

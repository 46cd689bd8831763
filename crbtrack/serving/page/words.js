// How things are said. Ids only ever become text nodes.

const UNIX_FROM_S = 1e8;

// An id's own writing direction must not reorder the sentence round it.
export const named = (id) => (/^[ -~]*$/.test(id) ? id : `\u2068${id}\u2069`);
export const counted = (count, thing) => `${count.toLocaleString()} ${thing}${count === 1 ? "" : "s"}`;
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export function span(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export function clock(timeS) {
  if (timeS === null) return "";
  if (timeS < UNIX_FROM_S) {
    const whole = Math.floor(Math.abs(timeS));
    return `${timeS < 0 ? "−" : ""}${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
  }
  const date = new Date(1000 * timeS);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

// A MAC address is found however it is spelt.
const plain = (text) => text.toLowerCase().replace(/[-:._ ]/g, "");
export function matcher(text) {
  const [wanted, exact] = [plain(text), text.trim().toLowerCase()];
  const fits = (name) => (wanted ? plain(name).includes(wanted) : name.toLowerCase().includes(exact));
  return (...names) => !exact || names.some((name) => name != null && fits(name));
}

export const seenBy = (tag) => tag.seen.filter(([, state]) => state === "tracked").map(([camera]) => camera);
export const toneOf = (tag) => (seenBy(tag).length ? "seen" : tag.xy_m ? "radio" : "soft");

const doubt = (chance) => ((chance ?? 1) < 0.9 ? ` (${Math.round(100 * chance)}%)` : "");

function where({ zone, zone_probability, floor, floor_probability, xy_m: [x, y] }) {
  const room = zone === null ? `x ${x.toFixed(1)}, y ${y.toFixed(1)} m` : named(zone) + doubt(zone_probability);
  return floor === null ? room : `${room} · ${named(floor)}${doubt(floor_probability)}`;
}

export function place(tag) {
  if (tag.xy_m) return where(tag);
  return tag.last ? `Unknown. ${span(tag.last.ago_s)} ago: ${where(tag.last)}` : "Position unknown";
}

export function certainty(tag) {
  const cameras = seenBy(tag).map(named).join(", ");
  if (!tag.xy_m) return cameras ? `Seen by ${cameras}.` : "It is silent, or its readings fit no place.";
  let reach = 0;
  for (const ring of tag.region) {
    for (let i = 0; i < ring.length; i += 2) reach = Math.max(reach, Math.hypot(ring[i] - tag.xy_m[0], ring[i + 1] - tag.xy_m[1]));
  }
  return `${cameras ? `Seen by ${cameras}` : "By radio"}. Its 95% region reaches ${reach.toFixed(1)} m.`;
}

export const isProblem = (device) => device.condition === "silent" || device.condition === "faulty";

export function health({ kind, condition, silence_s: silenceS, fault }) {
  const since = silenceS === null ? "yet" : `for ${span(silenceS)}`;
  if (condition === "faulty") return `Faulty: ${fault}`;
  if (condition === "ok") return silenceS > 5 ? `Last heard ${span(silenceS)} ago` : "Working";
  if (kind === "Camera") return `No frames ${since}`;
  return `No readings ${since}${condition === "silent" ? ", though tags were near it" : "; perhaps no tag is near"}`;
}

// The pill's text and tone, the notice, and whether what is shown is out of date.
export function standing(state, lostS) {
  if (lostS !== null) {
    return ["No connection", "bad", `No answer for ${span(lostS)}: the run has stopped, or cannot be reached. What is shown is out of date.`, true];
  }
  if (state.status === "starting") return ["Starting", "soft", "Waiting for the first results.", false];
  if (state.status === "ended") return ["Ended", "soft", `The ${state.source} has ended. This is its last moment.`, false];
  if (state.status === "stale") return ["Stale", "bad", `These results are ${span(state.age_s)} old: tracking has stalled or fallen behind.`, true];
  const name = { live: "Live", recording: "Replay", simulation: "Simulated" }[state.source];
  if (state.radio_silence_s > 15) return [name, "warn", `No radio readings for ${span(state.radio_silence_s)}.`, false];
  return [name, state.source === "live" ? "ok" : "radio", "", false];
}

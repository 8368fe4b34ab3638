// Who held what: the holds that the log says have ended, and those that go on.
import { account, byName, colourOf, duration, element, matches, number, who } from "./words.js";

const MOST_KEPT = 20000;
const MOST_ROWS = 40;
const MOST_LANES = 4;
const FINEST = 1 / 250; // of the width; holds that are closer together are drawn as one
const STEPS_S = [10, 30, 60, 300, 600, 1800, 3600, 7200, 14400];

let ended = [];

export function remember(events) {
  for (const event of events) {
    if (event.event !== "ended") continue;
    const end = event.time_us / 1000;
    ended.push({ hold: event, start: end - event.held_us / 1000, end });
  }
  if (ended.length > MOST_KEPT) ended = ended.slice(-MOST_KEPT / 2);
}

export function forget() {
  ended = [];
}

function stays(world, now, filter) {
  const live = new Set(world.status.holds.map((hold) => hold.id));
  return [
    ...ended.filter(({ hold }) => !live.has(hold.id)),
    ...world.status.holds.map((hold) => ({ hold, start: now - hold.held_ms, end: now })),
  ].filter(({ hold }) => matches(hold, filter)).sort((a, b) => a.start - b.start);
}

function fittingSpan(all, now) {
  const age = all.length ? now - all[0].start : 0;
  return 1000 * ([60, 300, 900, 1800].find((seconds) => 1000 * seconds >= age) ?? 3600);
}

// The resources with the most time held, each with its stays.
function busiest(all, from) {
  const rows = new Map();
  for (const stay of all.filter(({ end }) => end > from)) {
    for (const name of stay.hold.got) {
      if (!rows.has(name)) rows.set(name, { name, stays: [], busy: 0 });
      rows.get(name).stays.push(stay);
      rows.get(name).busy += stay.end - Math.max(stay.start, from);
    }
  }
  return [...rows.values()].sort((a, b) => b.busy - a.busy);
}

function bar({ hold, start, end }, from, span) {
  const hasFailed = hold.cause && hold.cause !== "released";
  const share = (end - Math.max(start, from)) / span;
  const classes = `bar held ${colourOf(hold)}${hasFailed ? " failed" : ""}`;
  const made = element("span", classes, share > 0.03 && who(hold));
  made.style.left = `${(100 * Math.max(start - from, 0)) / span}%`;
  made.style.width = `${100 * share}%`;
  made.title = [`${who(hold)}, ${duration(end - start)}`, account(hold), hold.cause]
    .filter(Boolean).join("\n");
  return made;
}

// Holds that overlap go in lanes of their own.
function track(row, from, span) {
  const lanes = [];
  for (const stay of row.stays) {
    let lane = lanes.find(({ end }) => end <= stay.start + Math.max(span * FINEST, 250));
    if (!lane && lanes.length < MOST_LANES) lanes.push((lane = { end: 0, bars: [] }));
    lane ??= lanes.reduce((a, b) => (a.end <= b.end ? a : b));
    if (stay.end < lane.end + span * FINEST) continue;
    lane.bars.push(bar(stay, from, span));
    lane.end = stay.end;
  }
  return element("div", `track${lanes.length > 1 ? " shared" : ""}`,
    ...lanes.map(({ bars }) => element("div", "lane", ...bars)));
}

function axis(from, span) {
  const step = 1000 * (STEPS_S.find((seconds) => span / seconds <= 8000) ?? STEPS_S.at(-1));
  const timeStyle = step < 60000 ? "medium" : "short";
  const ticks = [];
  for (let at = Math.ceil(from / step) * step; at < from + span; at += step) {
    const tick = element("span", "tick", new Date(at).toLocaleTimeString("en-GB", { timeStyle }));
    tick.style.left = `${(100 * (at - from)) / span}%`;
    ticks.push(tick);
  }
  return element("div", "axis", ...ticks);
}

// `now` is the daemon's time of day, and `chosenSpan` is 0 to fit what there is.
export function renderTimeline(world, filter, now, chosenSpan) {
  const all = stays(world, now, filter);
  const span = chosenSpan || fittingSpan(all, now);
  const from = now - span;
  const rows = busiest(all, from);
  if (!rows.length) return [element("p", "empty", `Nothing was held in the last ${duration(span)}.`)];
  const shown = rows.slice(0, MOST_ROWS).sort((a, b) => byName(a.name, b.name));
  const rest = rows.length - shown.length;
  return [
    element("div", "chart", axis(from, span),
      ...shown.flatMap((row) => [element("span", "label", row.name), track(row, from, span)])),
    ...(rest ? [element("p", "more", `and ${number(rest)} more that were held less`)] : []),
  ];
}

// Asks the daemon for its status and its log, over and over, and draws them.
import { renderHolds, renderWaiters } from "./requests.js";
import { renderResources } from "./resources.js";
import { forget, remember, renderTimeline } from "./timeline.js";
import { duration, element, number } from "./words.js";

const PERIOD_MS = 1000;
const PATIENCE_MS = 20000;
const FIRST_EVENTS = 5000;
const MOST_PAGES = 20;

const part = (id) => document.getElementById(id);
const seen = { world: null, cursor: null, now: 0, heardAt: null, trouble: null };
let isPressed = false;

async function get(path) {
  // Without any user and secret that the page's own address has, which fetch() refuses.
  const address = new URL(path, location.origin + location.pathname);
  const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

function grouped(pairs) {
  const groups = new Map();
  for (const [key, value] of pairs) {
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(value);
  }
  return (key) => groups.get(key) ?? [];
}

function indexed(status) {
  const resources = new Map(status.resources.map((resource) => [resource.name, resource]));
  status.holds.sort((a, b) => b.held_ms - a.held_ms);
  return {
    status,
    resource: (name) => resources.get(name),
    membersOf: grouped(status.resources.map((resource) => [resource.pool, resource])),
    holdersOf: grouped(status.holds.flatMap((hold) => hold.got.map((name) => [name, hold]))),
  };
}

// If the log runs faster than this can read it, it starts again from near the end.
async function readLog() {
  if (seen.cursor === null) forget();
  for (let count = 0; count <= MOST_PAGES; count++) {
    const query = seen.cursor === null ? { last: FIRST_EVENTS } : { after: seen.cursor };
    const page = await (await get(`log.json?${new URLSearchParams(query)}`)).json();
    remember(page.events);
    Object.assign(seen, { cursor: page.cursor, now: page.now_us / 1000 });
    if (!page.more) return;
  }
  seen.cursor = null;
}

function figures({ holds, waiters, resources }) {
  const longest = waiters.reduce((most, waiter) => Math.max(most, waiter.waited_ms), 0);
  const drained = resources.filter((one) => one.drained && one.kind !== "pool").length;
  return [
    ["holding", number(holds.length), ""],
    ["waiting", number(waiters.length), waiters.length ? "waiting" : ""],
    ["longest wait", waiters.length ? duration(longest) : "–", ""],
    ["drained", number(drained), drained ? "drained" : ""],
  ].map(([name, value, tone]) =>
    element("div", tone, element("dd", "", value), element("dt", "", name)));
}

function alerts(daemon) {
  const since = seen.heardAt ? ` since ${seen.heardAt.toLocaleTimeString("en-GB")}` : "";
  const silent = daemon?.cluster?.nodes.filter((node) => !node.answered);
  return [
    seen.trouble && `No status${since}: ${seen.trouble}`,
    daemon?.store_error && `The daemon's store has failed: ${daemon.store_error}`,
    daemon?.cluster?.error,
    daemon?.cluster?.recovering && "A node has died. What it arbitrated is paused for now.",
    silent?.length && `No answer from ${silent.map((node) => node.name).join(", ")}.`,
    daemon?.grace_left_ms && "The daemon has restarted after a crash, and grants nothing for " +
      `${duration(daemon.grace_left_ms)} more.`,
  ].filter(Boolean).map((text) => element("p", "", text));
}

// Replacing what is under the pointer would lose a click, and what has the focus would lose that.
function draw() {
  const { world } = seen;
  document.body.classList.toggle("stale", seen.trouble !== null);
  part("alerts").replaceChildren(...alerts(world?.status.daemon));
  if (!world || isPressed) return;
  const { daemon, waiters } = world.status;
  const filter = part("filter").value.trim().toLowerCase();
  const focused = document.activeElement?.dataset?.about;
  document.title = waiters.length ? `allot: ${number(waiters.length)} waiting` : "allot";
  part("daemon").textContent = `${location.host} · up ${duration(daemon.uptime_ms)}`;
  part("figures").replaceChildren(...figures(world.status));
  part("resources").replaceChildren(...renderResources(world, filter));
  part("waiters").replaceChildren(...renderWaiters(world, filter));
  part("holds").replaceChildren(...renderHolds(world, filter));
  part("timeline").replaceChildren(
    ...renderTimeline(world, filter, seen.now, 1000 * part("span").value));
  if (focused) {
    document.querySelector(`[data-about="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
}

// The larger the status, the less often it is asked for.
async function refresh() {
  const startedAt = performance.now();
  try {
    seen.world = indexed(await (await get("status.json")).json());
    Object.assign(seen, { heardAt: new Date(), trouble: null, now: Date.now() });
    await readLog().catch(() => {}); // the daemon may keep none
  } catch (error) {
    seen.trouble = error.name === "Error" ? error.message : "the daemon does not answer";
  }
  const pause = seen.trouble ? 0 : Math.min(5 * (performance.now() - startedAt), PATIENCE_MS);
  setTimeout(() => requestAnimationFrame(refresh), Math.max(PERIOD_MS, pause));
  draw();
}

async function explain(subject) {
  const dialog = part("why");
  dialog.firstElementChild.textContent = await get(`why?${new URLSearchParams({ about: subject })}`)
    .then((reply) => reply.text(), (error) => error.message);
  if (!dialog.open) dialog.showModal();
}

// The address keeps the choices, so that a wall can be pointed at one view.
function keepInAddress(id) {
  const address = new URL(location);
  part(id).value = address.searchParams.get(id) ?? "";
  part(id).addEventListener("input", () => {
    const choices = new URLSearchParams(location.search);
    choices.set(id, part(id).value);
    history.replaceState(null, "", `?${choices}`);
    draw();
  });
}

const theme = new URLSearchParams(location.search).get("theme");
const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () =>
  document.documentElement.classList.toggle("dark", theme ? theme === "dark" : darkness.matches);
darkness.onchange();

["filter", "span"].forEach(keepInAddress);
addEventListener("pointerdown", (event) => (isPressed = !!event.target.closest("[data-about]")));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(end, () => (isPressed = false));
}
addEventListener("click", (event) => {
  const subject = event.target.closest("[data-about]")?.dataset.about;
  if (subject) explain(subject);
});
refresh();

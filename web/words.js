// Elements and phrases. Users' text only ever becomes a text node or an attribute's value.

const COLOUR_COUNT = 8;
const colours = new Map();

export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children.filter(Boolean));
  return made;
}

// A click on it asks the daemon why.
export function about(subject, classes, ...children) {
  const button = element("button", classes, ...children);
  button.dataset.about = subject;
  return button;
}

export function number(count) {
  return count.toLocaleString("en");
}

// The first `most` items, and a line for the rest.
export function some(items, most, render) {
  const rest = items.length - most;
  const more = rest > 0 ? [element("p", "more", `and ${number(rest)} more`)] : [];
  return [...items.slice(0, most).map(render), ...more];
}

export function duration(ms) {
  const s = Math.floor(ms / 1000);
  const pair = (large, unit, small, next) => `${large}${unit}${small ? small + next : ""}`;
  if (s < 60) return ms < 1000 ? `${Math.floor(ms)}ms` : `${s}s`;
  if (s < 3600) return pair(Math.floor(s / 60), "m", s % 60, "s");
  if (s < 86400) return pair(Math.floor(s / 3600), "h", Math.floor(s / 60) % 60, "m");
  return pair(Math.floor(s / 86400), "d", Math.floor(s / 3600) % 24, "h");
}

function claim({ name, labels, count, size, group }) {
  const amount = count !== 1 || size ? `=${count}${size ? `x${size}` : ""}` : "";
  return `${name}${labels.length ? `[${labels}]` : ""}${amount}${group ? `@${group}` : ""}`;
}

function list(words, most = 6) {
  const rest = words.length > most ? ` and ${number(words.length - most)} more` : "";
  return words.slice(0, most).join(" ") + rest;
}

export function claims(request) {
  return list(request.claims.map(claim));
}

// A pool's members by name, and the rest as it was claimed.
export function shares(hold) {
  const claimed = new Map(hold.claims.map((one) => [one.name, claim(one)]));
  return list(hold.got.map((name) => claimed.get(name) ?? name).sort(byName));
}

export function who(request) {
  return request.owner ?? request.user;
}

// The owner is only a label, so this always has the user.
export function account(request) {
  const { user, host, pid, command } = request;
  return [host ? `${user}@${host}` : user, pid && `pid ${pid}`, command].filter(Boolean).join(" · ");
}

// Each name keeps its colour for as long as the page is open.
export function colourOf(request) {
  const name = who(request);
  if (colours.size > 10000) colours.clear();
  if (!colours.has(name)) colours.set(name, `colour-${colours.size % COLOUR_COUNT}`);
  return colours.get(name);
}

export function matches(request, filter) {
  if (!filter) return true;
  const words = [request.id, request.owner, account(request), claims(request), request.got];
  return words.join(" ").toLowerCase().includes(filter);
}

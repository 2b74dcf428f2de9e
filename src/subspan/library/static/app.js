// The page's state: rendering, the selection, the actions and their keys.

import { createElement, formatCount, getElement, getJson, postJson } from "./common.js";
import { askForName, showPhoto } from "./dialogs.js";
import { buildView, formatRoute, toFaceItem } from "./views.js";

const TOAST_MILLISECONDS = 6000;
const main = document.querySelector("main");

const positions = new Map(); // the scroll position and page count of each view that was left
const app = { overview: null, pageCount: 1, hasSelection, toggleItem, openItem, runAction };
let anchor = null; // the item from which Shift extends the selection
let isChanging = false; // until then, the items still show their previous state
let renderCount = 0;
let pendingCount = 0;
let toastTimer;

const isFace = (item) => item.kind === "faces";
const hasStatus = (...statuses) => (items) => items.every((item) => statuses.includes(item.status));

// Each action has its key, its label, the items to which it applies, and its function.
const ACTIONS = {
  confirm: {
    key: "y",
    label: () => "Confirm",
    appliesTo: (items) =>
      hasStatus("suggested", "matched", "confirmed")(items) && !hasStatus("confirmed")(items),
    run: (items) => decideByName("name", items),
  },
  reject: {
    key: "x",
    label: ([first, ...rest]) =>
      rest.every((item) => item.name === first.name) ? `Not ${first.name}` : "Wrong names",
    appliesTo: hasStatus("suggested", "matched", "confirmed"),
    run: (items) => decideByName("reject", items),
  },
  name: {
    key: "n",
    label: ([first]) => (first.kind === "people" ? "Rename" : first.name ? "Reassign" : "Name"),
    appliesTo: (items) => items[0].kind !== "people" || items.length === 1,
    run: nameItems,
  },
  merge: {
    key: "m",
    label: () => "Merge",
    appliesTo: (items) => items.length > 1 && !isFace(items[0]),
    run: (items) => (items[0].kind === "people" ? nameItems(items) : decide("regroup", items)),
  },
  split: {
    key: "s",
    label: () => "Split off",
    appliesTo: hasStatus("confirmed", "matched", "suggested", "unnamed"),
    run: (items) => decide("regroup", items),
  },
  ignore: {
    key: "i",
    label: () => "Ignore",
    appliesTo: (items) => !hasStatus("ignored")(items),
    run: (items) => decide("ignore", items),
  },
  restore: {
    key: "r",
    label: () => "Restore",
    appliesTo: hasStatus("ignored"),
    run: (items) => decide("restore", items),
  },
};

const listItemElements = (root = main) => [...root.querySelectorAll(".item")];
const listSelected = () => [...main.querySelectorAll(".item.selected")].map(({ item }) => item);
const getFocused = () => document.activeElement.closest(".item");
const getItemId = ({ item }) => `${item.kind} ${item.key}`;

function hasSelection() {
  return listSelected().length > 0;
}

/** Await `task` while the page is marked as busy. */
async function trackTask(task) {
  main.ariaBusy = ++pendingCount > 0;
  try {
    return await task();
  } finally {
    main.ariaBusy = --pendingCount > 0;
  }
}

/** Load and show the current view, keeping the selection and the focus where they still apply. */
async function render() {
  const renderId = ++renderCount;
  app.overview = await getJson("overview");
  const elements = await buildView(app);
  if (renderId !== renderCount) return;
  if (!elements) return location.replace("#home"); // its person or group no longer exists
  const selectedIds = new Set([...main.querySelectorAll(".selected")].map(getItemId));
  const focusIds = listFocusCandidates().map(getItemId);
  const oldImages = Map.groupBy(main.querySelectorAll("img"), (image) => image.src);
  main.replaceChildren(...elements.filter(Boolean));
  // Nothing is cached, so a new element would flicker while its image loads again.
  for (const image of main.querySelectorAll("img")) {
    image.replaceWith(oldImages.get(image.src)?.pop() ?? image);
  }
  const items = listItemElements();
  setSelection(items.filter((element) => selectedIds.has(getItemId(element))), true);
  const itemsById = new Map(items.map((element) => [getItemId(element), element]));
  itemsById.get(focusIds.find((id) => itemsById.has(id)))?.focus({ preventScroll: true });
  const { people, last_action } = app.overview;
  getElement("names").replaceChildren(...people.map(({ name }) => new Option(name)));
  getElement("undo").disabled = !last_action;
  getElement("undo").title = last_action?.description ?? "";
}

/** List the focused item, the later ones, and then the earlier ones from the nearest. */
function listFocusCandidates() {
  const items = listItemElements();
  const index = items.indexOf(getFocused());
  return index < 0 ? [] : [...items.slice(index), ...items.slice(0, index).reverse()];
}

/** Retrain the recognizer, which takes longer than a decision, and show any new suggestions. */
async function updateSuggestions() {
  if ((await postJson("suggestions")).changed) await render();
}

function showToast(text, ...buttons) {
  clearTimeout(toastTimer);
  getElement("toast").replaceChildren(createElement("span", {}, text), ...buttons);
  toastTimer = setTimeout(() => getElement("toast").replaceChildren(), TOAST_MILLISECONDS);
}

function setSelection(elements, isSelected) {
  for (const element of elements) {
    element.classList.toggle("selected", isSelected);
    element.querySelector(".check").ariaChecked = isSelected;
  }
  const items = listSelected();
  const buttons = Object.entries(ACTIONS)
    .filter(([, action]) => items.length && action.appliesTo(items))
    .map(([name, { key, label }]) =>
      createElement(
        "button",
        { onclick: () => runAction(name, items), ariaKeyShortcuts: key },
        createElement("span", {}, label(items)),
        createElement("kbd", { ariaHidden: true }, key.toUpperCase()),
      ),
    );
  getElement("toolbar").hidden = !items.length;
  getElement("toolbar").replaceChildren(
    createElement("strong", {}, `${items.length} selected`),
    ...buttons,
    createElement("button.clear", { onclick: clearSelection, ariaLabel: "Clear selection" }, "×"),
  );
}

function clearSelection() {
  setSelection(listItemElements(), false);
}

function toggleItem(element, isRange) {
  if (listSelected().some(({ kind }) => kind !== element.item.kind)) clearSelection();
  const siblings = listItemElements(element.parentElement);
  const ends = [siblings.indexOf(anchor), siblings.indexOf(element)].sort((a, b) => a - b);
  if (isRange && ends[0] >= 0) setSelection(siblings.slice(ends[0], ends[1] + 1), true);
  else setSelection([element], !element.classList.contains("selected"));
  anchor = element;
}

async function openItem(element) {
  const { kind, key } = element.item;
  if (kind !== "faces") {
    location.hash = formatRoute(kind === "people" ? "album" : "group", key);
    return;
  }
  const siblings = listItemElements(element.parentElement);
  const faces = siblings.map(({ item }) => item);
  await showPhoto(faces, siblings.indexOf(element), async (face) => {
    if (await nameItems([toFaceItem(face)])) getElement("viewer").close();
  });
}

async function runAction(name, items) {
  if (!isChanging && items.length && ACTIONS[name].appliesTo(items)) await ACTIONS[name].run(items);
}

/** Ask for a name and give it to `items`. Resolve to whether the user entered one. */
async function nameItems(items) {
  const arePeople = items[0].kind === "people";
  const merging = `Merge ${formatCount(items.length, "person", "people")} under the name`;
  const name = await askForName({
    title: !arePeople ? "Who is this?" : items.length > 1 ? merging : "Rename",
    value: arePeople ? items[0].name : "",
    faceIds: items.flatMap((item) => item.faceIds),
    people: app.overview.people,
    formatHint: (known) => (arePeople ? `This merges them with ${known}.` : `Adds to ${known}.`),
  });
  if (name !== null) await decide(arePeople ? "rename" : "name", items, name);
  return name !== null;
}

async function decideByName(kind, faces) {
  const byName = Map.groupBy(faces, (face) => face.name);
  await submitChange(async () => {
    for (const [name, items] of byName) await postDecision(kind, items, name);
  });
}

function decide(kind, items, name) {
  return submitChange(async () => {
    const result = await postDecision(kind, items, name);
    const view = new URLSearchParams(location.hash.slice(1)).get("view");
    if (kind === "rename" && view && view !== "people") {
      history.replaceState(null, "", formatRoute(view, result.name));
    }
  });
}

function postDecision(kind, items, name) {
  return postJson(`decisions/${kind}`, { [items[0].kind]: items.map(({ key }) => key), name });
}

function undoAction() {
  return submitChange(async () => {
    const action = app.overview.last_action;
    if (!action) return "There is nothing to undo.";
    return `Undone: ${(await postJson(`undo/${action.id}`)).description}`;
  });
}

/** Run `change`, which may return a message, and show its result. Changes run one at a time. */
function submitChange(change) {
  return trackTask(async () => {
    const message = await navigator.locks.request("change", async () => {
      isChanging = true;
      try {
        const message = await change();
        clearSelection();
        return message;
      } finally {
        await render().finally(() => (isChanging = false));
      }
    });
    const undo = createElement("button", { onclick: undoAction }, "Undo");
    if (message) showToast(message);
    else if (app.overview.last_action) showToast(app.overview.last_action.description, undo);
    await updateSuggestions();
  });
}

/** Move the focus to the adjacent item, or to the nearest one in the row above or below. */
function moveFocus(key) {
  const [items, focused] = [listItemElements(), getFocused()];
  let target = items[0];
  if (focused && (key === "ArrowLeft" || key === "ArrowRight")) {
    target = items[items.indexOf(focused) + (key === "ArrowLeft" ? -1 : 1)];
  } else if (focused) {
    const origin = focused.getBoundingClientRect();
    const sign = key === "ArrowUp" ? -1 : 1;
    const candidates = items.map((element) => {
      const { top, left } = element.getBoundingClientRect();
      return { element, dy: Math.round(sign * (top - origin.top)), dx: Math.abs(left - origin.left) };
    });
    const ahead = candidates.filter(({ dy }) => dy > 1);
    target = ahead.sort((a, b) => a.dy - b.dy || a.dx - b.dx)[0]?.element;
  }
  target?.focus();
}

function handleKey(event) {
  if (document.querySelector("dialog[open]") || event.target.matches("input")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.altKey || ((event.ctrlKey || event.metaKey) && !["a", "z"].includes(key))) return;
  const focused = getFocused();
  const action = Object.keys(ACTIONS).find((name) => ACTIONS[name].key === key);
  if (action) runAction(action, hasSelection() ? listSelected() : focused ? [focused.item] : []);
  else if (key.startsWith("Arrow")) moveFocus(key);
  else if (key === " " && focused) toggleItem(focused, event.shiftKey);
  else if (key === "Enter" && focused) openItem(focused);
  else if (key === "a") {
    clearSelection();
    const grid = focused?.parentElement ?? main.querySelector(".grid");
    setSelection(grid ? listItemElements(grid) : [], true);
  } else if (key === "z") undoAction();
  else if (key === "/") getElement("search").focus();
  else if (key === "?") getElement("help").showModal();
  else if (key === "Escape" && hasSelection()) clearSelection();
  else if (key === "Escape") location.hash = "#home";
  else return;
  event.preventDefault();
}

getElement("undo").onclick = undoAction;
getElement("show-help").onclick = () => getElement("help").showModal();
getElement("search").onchange = ({ target }) => {
  const text = target.value.trim().toLowerCase();
  if (!text) return;
  const matches = app.overview.people.filter(({ name }) => name.toLowerCase().includes(text));
  const person = matches.find(({ name }) => name.toLowerCase() === text) ?? matches[0];
  if (!person) return showToast(`Nobody is named ${target.value}.`);
  target.value = "";
  target.blur();
  location.hash = formatRoute("album", person.name);
};
addEventListener("keydown", handleKey);
addEventListener("unhandledrejection", ({ reason }) => showToast(reason.message));
addEventListener("hashchange", ({ oldURL }) => {
  positions.set(new URL(oldURL).hash || "#home", { top: scrollY, pageCount: app.pageCount });
  const { top = 0, pageCount = 1 } = positions.get(location.hash) ?? {};
  app.pageCount = pageCount;
  clearSelection();
  trackTask(() => render().then(() => scrollTo({ top })));
});
history.scrollRestoration = "manual";
trackTask(() => render().then(updateSuggestions));

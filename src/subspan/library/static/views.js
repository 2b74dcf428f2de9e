// The views. Each builds elements from the server's data, and calls `app` for the user's actions.
//
// An item is a selectable element. Its `item` property is a face, a group or a person, whose
// `kind` is the key under which a decision lists it, and whose `key` is the value listed there.

import { createElement, createImage, formatCount, getJson, getTileUrl } from "./common.js";
import { formatFaceLabel, formatTime } from "./dialogs.js";

const MAX_HOME_PEOPLE = 24;
const MAX_HOME_QUESTIONS = 3;
const MAX_FACES_PER_QUESTION = 8;

export const formatRoute = (view, value = "") => `#${new URLSearchParams({ view, value })}`;
export const toFaceItem = (face) => ({ ...face, kind: "faces", key: face.id, faceIds: [face.id] });

const toPersonItem = (person) => ({
  ...person,
  kind: "people",
  key: person.name,
  faceIds: [person.face_id],
});

/** Build the elements of the view that the location's hash names. */
export async function buildView(app) {
  const route = new URLSearchParams(location.hash.slice(1));
  const [view, value] = [route.get("view"), route.get("value")];
  switch (view) {
    case "album":
    case "person":
    case "suggested":
      return buildPersonView(app, view, value);
    case "group":
      return buildGroupView(app, Number(value));
    case "people":
      return [buildTitle("People"), buildPeopleGrid(app, app.overview.people)];
    case "ungrouped":
      return buildListView(app, view, "Other faces", "Too few of each to make a group.");
    case "ignored":
      return buildListView(app, view, "Ignored faces", "They are in no group and no search.");
    default:
      return buildHomeView(app);
  }
}

async function buildHomeView(app) {
  const { people, n_faces, n_photos, n_unnamed, n_ignored } = app.overview;
  if (!n_faces) {
    return [buildNotice("No faces yet. Add photos with subspan library index, and reload.")];
  }
  const doubtful = people.filter((person) => person.n_suggested);
  const [groups, ...questions] = await Promise.all([
    loadGrid(app, "cards", "groups", {}, buildGroupCard),
    ...doubtful.slice(0, MAX_HOME_QUESTIONS).map((person) => buildQuestion(app, person)),
  ]);
  const { n_groups, n_grouped } = groups.page;
  const n_named = n_faces - n_unnamed - n_ignored;
  const summary =
    `${formatCount(n_faces, "face")} in ${formatCount(n_photos, "photo")} · ` +
    `${n_named.toLocaleString("en")} named`;
  const showAll =
    people.length > MAX_HOME_PEOPLE && buildLink(`All ${people.length} people`, "people");
  return [
    createElement(
      "div.summary",
      {},
      summary,
      createElement("progress", { max: n_named + n_grouped, value: n_named, ariaLabel: "Named" }),
    ),
    questions.length && buildSection("To check", null, createElement("div.questions", {}, questions)),
    people.length &&
      buildSection("People", showAll, buildPeopleGrid(app, people.slice(0, MAX_HOME_PEOPLE))),
    buildSection(
      "Unnamed groups",
      createElement(
        "nav",
        {},
        n_unnamed > n_grouped &&
          buildLink(formatCount(n_unnamed - n_grouped, "other face"), "ungrouped"),
        n_ignored && buildLink(`${n_ignored.toLocaleString("en")} ignored`, "ignored"),
      ),
      n_groups ? groups.elements : buildNotice("No group is waiting for a name."),
    ),
  ];
}

async function buildQuestion(app, person) {
  const page = await getJson("faces/suggested", { value: person.name });
  const faces = page.items.slice(0, MAX_FACES_PER_QUESTION);
  const link =
    person.n_suggested > faces.length
      ? buildLink(`All ${person.n_suggested.toLocaleString("en")}`, "suggested", person.name)
      : faces.length > 1 && buildButton(app, "Yes to all", "confirm", faces.map(toFaceItem));
  const title = createElement("h3", {}, `Is this ${person.name}?`);
  return createElement(
    "div.question",
    {},
    createElement("header", {}, createImage(getTileUrl(person.face_id)), title, link),
    createElement("div.grid.faces", {}, faces.map((face) => buildFaceTile(app, face))),
  );
}

async function buildPersonView(app, view, name) {
  const person = app.overview.people.find((known) => known.name === name);
  if (!person) return null;
  const [style, buildItem] = view === "album" ? ["photos", buildPhotoTile] : ["faces", buildFaceTile];
  const grid = await loadGrid(app, style, `faces/${view}`, { value: name }, buildItem);
  const tabs = [
    ["album", "Photos", person.n_photos],
    ["person", "Faces", person.n_confirmed + person.n_matched],
    ["suggested", "To check", person.n_suggested],
  ].map(([tab, text, count]) => {
    const link = buildLink(text, tab, name);
    link.append(" ", createElement("small", {}, count.toLocaleString("en")));
    link.ariaCurrent = tab === view ? "page" : null;
    return link;
  });
  const rename = buildButton(app, "Rename", "name", [toPersonItem(person)]);
  const hint = view === "person" && person.n_matched && "The least certain matches come first.";
  return [
    buildTitle(name, person.face_id, rename),
    createElement("nav.tabs", {}, tabs),
    hint && createElement("p.hint", {}, hint),
    grid.page.items.length ? grid.elements : buildNotice("Nothing to check."),
  ];
}

async function buildGroupView(app, id) {
  const grid = await loadGrid(app, "faces", "faces/group", { value: id }, buildFaceTile);
  const faceIds = grid.page.items.map((face) => face.id);
  if (!faceIds.length) return null;
  const items = [{ kind: "groups", key: id, faceIds }];
  const name = buildButton(app, "Name all", "name", items);
  name.classList.add("primary");
  return [
    buildTitle("Who is this?", faceIds[0], name, buildButton(app, "Ignore all", "ignore", items)),
    createElement("p.hint", {}, "If the group mixes people, select some faces and split them off."),
    grid.elements,
  ];
}

async function buildListView(app, view, title, hint) {
  const grid = await loadGrid(app, "faces", `faces/${view}`, {}, buildFaceTile);
  if (!grid.page.items.length) return null;
  return [buildTitle(title), createElement("p.hint", {}, hint), grid.elements];
}

/** Load as many pages of `path` as the view had, and another when its end scrolls into view. */
async function loadGrid(app, style, path, parameters, buildItem) {
  const grid = createElement(`div.grid.${style}`);
  const more = createElement("button.more", {}, "Show more");
  const loadPages = async (pages) => {
    more.disabled = true;
    const page = await getJson(path, { ...parameters, pages, offset: grid.children.length });
    grid.append(...page.items.map((item) => buildItem(app, item)));
    Object.assign(more, { hidden: !page.has_more, disabled: false });
    return page;
  };
  const page = await loadPages(app.pageCount);
  more.onclick = () => {
    app.pageCount++;
    return loadPages(1);
  };
  new IntersectionObserver(([entry]) => entry.isIntersecting && more.click()).observe(more);
  return { page, elements: createElement("div", {}, grid, more) };
}

function buildPeopleGrid(app, people) {
  const cards = people.map((person) =>
    buildItem(app, "person", toPersonItem(person), person.name, [
      createImage(getTileUrl(person.face_id)),
      createElement("strong", { title: person.name, dir: "auto" }, person.name),
      createElement("small", {}, formatCount(person.n_photos, "photo")),
    ]),
  );
  return createElement("div.grid.people", {}, cards);
}

function buildGroupCard(app, group) {
  const item = { kind: "groups", key: group.id, faceIds: group.face_ids };
  const count = formatCount(group.n_faces, "face");
  return buildItem(app, "card", item, `Group of ${count}`, [
    createElement("div.mosaic", {}, group.face_ids.map(getTileUrl).map(createImage)),
    createElement("small", {}, count),
    buildButton(app, "Add name", "name", [item], -1),
  ]);
}

function buildFaceTile(app, face) {
  const item = toFaceItem(face);
  const onclick = (event) => app.openItem(event.currentTarget.closest(".item"));
  const isQuestion = face.status === "suggested" && !location.hash.match(/view=(un)?group/);
  const badge = { matched: "Match", suggested: !isQuestion && `${face.name}?` }[face.status];
  const zoom = { onclick, tabIndex: -1, title: "See in photo", ariaLabel: "See in photo" };
  return buildItem(app, "face", item, formatFaceLabel(face), [
    createImage(getTileUrl(face.id)),
    createElement("button.zoom", zoom),
    badge && createElement("span.badge", {}, badge),
    isQuestion &&
      createElement(
        "div.answers",
        {},
        buildButton(app, "Yes", "confirm", [item], -1),
        buildButton(app, "No", "reject", [item], -1),
      ),
  ]);
}

function buildPhotoTile(app, face) {
  return buildItem(app, "photo", toFaceItem(face), face.path, [
    createImage(`face/${face.id}/small.jpg`),
    face.time !== null && createElement("span.badge", {}, `Video, ${formatTime(face.time)}`),
  ]);
}

/** Build an item. A click selects a face, and opens anything else unless there is a selection. */
function buildItem(app, style, item, ariaLabel, children) {
  const toggle = (event) => app.toggleItem(element, event.shiftKey);
  const properties = { onclick: toggle, tabIndex: -1, role: "checkbox", ariaChecked: "false" };
  const check = createElement("button.check", { ...properties, ariaLabel: "Select" });
  const options = { item, ariaLabel, tabIndex: 0, role: "group" };
  const element = createElement(`div.item.${style}`, options, children, check);
  element.onclick = (event) => {
    if (event.target.closest("button")) return;
    const selects = style === "face" || app.hasSelection() || event.ctrlKey || event.metaKey;
    return selects ? toggle(event) : app.openItem(element);
  };
  return element;
}

function buildButton(app, text, action, items, tabIndex = 0) {
  const onclick = () => app.runAction(action, items);
  return createElement(`button.${action}`, { onclick, tabIndex }, text);
}

const buildLink = (text, view, value) => createElement("a", { href: formatRoute(view, value) }, text);
const buildNotice = (text) => createElement("p.notice", {}, text);

function buildSection(title, links, content) {
  const header = createElement("header", {}, createElement("h2", {}, title), links);
  return createElement("section", {}, header, content);
}

function buildTitle(text, faceId, ...buttons) {
  return createElement(
    "header.title",
    {},
    createElement("a.back", { href: "#home", ariaLabel: "Back" }, "‹"),
    faceId && createImage(getTileUrl(faceId)),
    createElement("h1", { dir: "auto" }, text),
    createElement("div.buttons", {}, buttons),
  );
}

// The dialog that asks for a name, and the viewer that shows a face in its photo.

import { createElement, createImage, getElement, getJson, getTileUrl } from "./common.js";

const MAX_NAME_CHOICES = 6;

/** Resolve to the name that the user enters, or to null if they cancel. */
export function askForName({ title, value = "", faceIds, people, formatHint }) {
  const dialog = getElement("naming");
  const input = getElement("name");
  const showChoices = () => {
    const text = input.value.trim().toLowerCase();
    const others = people.filter((person) => person.name !== value);
    const filter = input.value === value ? "" : text;
    const matches = others.filter((person) => person.name.toLowerCase().includes(filter));
    const buttons = matches.slice(0, MAX_NAME_CHOICES).map(({ name, face_id }) => {
      const onclick = () => {
        input.value = name;
        dialog.close("save");
      };
      const image = createImage(getTileUrl(face_id));
      return createElement("button.chip", { type: "button", onclick }, image, name);
    });
    getElement("naming-choices").replaceChildren(...buttons);
    const known = others.find((person) => person.name.toLowerCase() === text);
    getElement("naming-hint").textContent = known ? formatHint(known.name) : "";
  };
  getElement("naming-title").textContent = title;
  getElement("naming-faces").replaceChildren(...faceIds.slice(0, 4).map(getTileUrl).map(createImage));
  getElement("cancel-naming").onclick = () => dialog.close();
  Object.assign(input, { value, oninput: showChoices });
  showChoices();
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? input.value : null);
  });
}

/** Show `faces[index]` in its photo. `onSelect` gets any face whose box is clicked. */
export async function showPhoto(faces, index, onSelect) {
  const viewer = getElement("viewer");
  const face = faces[index];
  const photo = await getJson(`face/${face.id}`);
  const boxes = photo.faces.map((other) => {
    const label = createElement("span", {}, formatFaceLabel(other));
    const box = createElement("button.box", { onclick: () => onSelect(other) }, label);
    const [left, top, width, height] = other.box.map(
      (value, i) => `${(100 * value) / (i % 2 ? photo.height : photo.width)}%`,
    );
    Object.assign(box.style, { left, top, width, height });
    box.classList.toggle("current", other.id === face.id);
    return box;
  });
  const caption = getElement("viewer-caption");
  const image = createElement("img", { src: `face/${face.id}/large.jpg`, alt: "" });
  image.onerror = () => caption.append(" has changed or moved. Index it again.");
  const frame = createElement("div.frame", {}, image, boxes);
  frame.style.setProperty("--ratio", photo.width / photo.height);
  getElement("viewer-stage").replaceChildren(frame);
  caption.textContent = face.path + (face.time === null ? "" : ` at ${formatTime(face.time)}`);
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const next = (index + step + faces.length) % faces.length;
    getElement(id).onclick = () => showPhoto(faces, next, onSelect);
  }
  getElement("close-viewer").onclick = () => viewer.close();
  viewer.onkeydown = ({ key }) => {
    if (key === "ArrowLeft") getElement("previous").click();
    if (key === "ArrowRight") getElement("next").click();
  };
  if (!viewer.open) viewer.showModal();
}

export function formatFaceLabel({ status, name }) {
  if (status === "suggested") return `${name}?`;
  return name ?? (status === "ignored" ? "Ignored" : "Unnamed");
}

export function formatTime(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

// Requests and element construction. Text only enters the page as text nodes, never as markup.

export const getElement = (id) => document.getElementById(id);
export const getTileUrl = (faceId) => `face/${faceId}/tile.jpg`;

export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function createImage(src) {
  return createElement("img", { loading: "lazy", alt: "", draggable: false, src });
}

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

async function fetchJson(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server has stopped. Run subspan library review again.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const getJson = (path, parameters = {}) =>
  fetchJson(`${path}?${new URLSearchParams(parameters)}`);

export const postJson = (path, body = {}) =>
  fetchJson(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

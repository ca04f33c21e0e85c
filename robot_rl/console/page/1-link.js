// The socket to the actor, and what the other scripts share. Text is only ever set as textContent.
"use strict";

const $ = (id) => document.getElementById(id);
const token = encodeURIComponent(new URLSearchParams(location.search).get("token") ?? "");
const SNAPSHOT_MS = 60;
const STALE_MS = 1000;
let socket = null;
let latest = null;
let heardAt = 0;
let roundTrip = 0;
let stopWanted = false;

function send(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

function order(verb, more = {}) {
  stopWanted ||= verb === "stop";
  send({ type: "order", verb, ...more });
}

function connect() {
  let askedAt = 0;
  const look = () => {
    askedAt = performance.now();
    send({ type: "look" });
  };
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?token=${token}`);
  socket.onopen = () => {
    if (stopWanted) order("stop"); // It was pressed while the link was down.
    look();
  };
  socket.onmessage = ({ data }) => {
    heardAt = performance.now();
    roundTrip = heardAt - askedAt;
    latest = JSON.parse(data);
    if (latest.result) socket.close();
    else setTimeout(look, Math.max(0, SNAPSHOT_MS - roundTrip));
    draw(latest);
  };
  socket.onclose = () => latest?.result || setTimeout(connect, 1000);
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function countOf(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

function note(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // A screen reader would say it again.
  $(id).hidden = !text;
}

function showFrames(holder, frames, suffix = "") {
  const names = Object.keys(frames);
  if (holder.dataset.names !== JSON.stringify(names)) {
    holder.dataset.names = JSON.stringify(names);
    holder.replaceChildren(
      ...names.map((name) => {
        const figure = element("figure");
        figure.append(Object.assign(new Image(), { alt: name, draggable: false }), element("figcaption", name + suffix));
        return figure;
      }),
    );
  }
  names.forEach((name, i) => (holder.children[i].firstChild.src = `data:image/jpeg;base64,${frames[name]}`));
}

function showList(holder, rows) {
  holder.replaceChildren(...rows.flatMap(([name, value, bad]) => [element("dt", name), element("dd", value, bad ? "bad" : "")]));
}

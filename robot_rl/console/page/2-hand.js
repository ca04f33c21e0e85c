// The keyboard and the gamepad. Moves go by position and orders by letter, on any layout.

const AXES = [["KeyW", "KeyS"], ["KeyA", "KeyD"], ["KeyE", "KeyQ"], ["KeyL", "KeyJ"], ["KeyI", "KeyK"], ["KeyU", "KeyO"], ["KeyM", "Comma"]];
const OPEN = "KeyF";
const CLOSE = "KeyG";
const KEY_ORDERS = { enter: "start", p: "pause", r: "reset", y: "success", n: "failure", x: "discard", z: "undo" };
const PAD_ORDERS = { 0: "success", 1: "failure", 2: "discard", 3: "start", 8: "stop", 9: "pause" };
const PAD_TAKEOVER = 5;
const DEAD_ZONE = 0.15;
const HEARTBEAT_MS = 25;
const AGAIN_MS = 1000; // A second Esc this soon was meant for what the first has closed.
const down = new Set();
const VERDICTS = ["success", "failure", "discard"];
const YOUR_MOVE = "Waiting for you to drive";
const STILL = ["Paused", YOUR_MOVE];
let layout = null;
let padWas = [];
let engaged = false;
let escapedAt = -Infinity;

function keyboardHand() {
  const push = ([plus, minus]) => down.has(plus) - down.has(minus);
  return down.has("Space") ? { axes: AXES.map(push), grip: push([OPEN, CLOSE]) } : null;
}

function padHand(pad) {
  const held = (button) => Number(pad.buttons[button]?.pressed ?? false);
  const stick = (axis) => -Math.sign(pad.axes[axis]) * Math.max(0, Math.abs(pad.axes[axis]) - DEAD_ZONE) / (1 - DEAD_ZONE);
  for (const [button, verb] of Object.entries(PAD_ORDERS)) if (held(button) && !padWas[button]) press(verb);
  padWas = pad.buttons.map((button) => button.pressed);
  const axes = [stick(1), stick(0), stick(3), held(15) - held(14), held(12) - held(13), stick(2)];
  return held(PAD_TAKEOVER) ? { axes, grip: held(6) - held(7) } : null;
}

function report() {
  // Only the standard mapping says which button is which.
  const pad = [...(navigator.getGamepads?.() ?? [])].find((each) => each?.mapping === "standard");
  if (!pad && padWas[PAD_TAKEOVER]) return lose();
  const byPad = pad && document.hasFocus() ? padHand(pad) : null;
  const hand = keyboardHand() ?? byPad;
  if (hand && !engaged && mayDrive()) $("replay").close(); // It hides the cameras.
  if (hand || engaged) send({ type: "hand", engaged: Boolean(hand), seen: latest?.stamp ?? 0, ...hand });
  engaged = Boolean(hand);
}

// Nobody chose to let go, so the policy must not get the robot back.
function lose() {
  down.clear();
  padWas = [];
  if (engaged) send({ type: "hand", engaged: false, lost: true });
  engaged = false;
}

// The letter on the key. A layout without Latin letters goes by position, and a key that drives gives no order.
function orderOf({ key, code }) {
  if ([...AXES.flat(), OPEN, CLOSE].includes(code)) return null;
  const latin = /^([ -~]|Enter)$/.test(key);
  return KEY_ORDERS[(latin ? key : code.replace("Key", "")).toLowerCase()];
}

// A robot that is resetting, or has not been heard from, may be moving too.
function mayMove() {
  if (!latest || performance.now() - heardAt > STALE_MS) return true;
  const { phase, held } = latest.status;
  return phase === "loading" || (phase === "running" && !STILL.includes(held));
}

function mayDrive() {
  return latest?.status.phase === "running";
}

// A key or a gamepad's button does only what a button on the screen would.
function press(verb) {
  if (verb === "pause" || verb === "stop") return order(verb);
  if (latest?.setup) return VERDICTS.includes(verb) || order(verb === "undo" ? "revert" : verb);
  if (!$("replay").open) return order(verb);
  if (mayMove()) return;
  if (VERDICTS.includes(verb)) rule(verb);
  else if (verb === "undo") order(verb);
}

function escape(event) {
  const busy = $("replay").open || isTextBox(document.activeElement);
  if (mayMove() || !(busy || event.repeat || performance.now() - escapedAt < AGAIN_MS)) return order("stop");
  escapedAt = performance.now();
  $("replay").close();
  document.activeElement.blur();
}

function isTextBox(target) {
  return target.tagName === "INPUT" && target.type === "text";
}

addEventListener("keydown", (event) => {
  if (latest?.ended) return;
  if (event.key === "Escape" || event.code === "Escape") return escape(event);
  const inBox = isTextBox(event.target);
  if ((inBox && !event.target.readOnly) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.code === "Space") event.preventDefault();
  if (event.repeat) return;
  down.add(event.code);
  report();
  const verb = orderOf(event);
  const pressesButton = event.key === "Enter" && event.target.tagName === "BUTTON";
  if (verb === "pause" || (verb && !pressesButton && !inBox)) {
    event.preventDefault();
    press(verb);
  }
});
addEventListener("keyup", (event) => {
  if (event.code === "Space" && down.has("Space")) event.preventDefault();
  down.delete(event.code);
  report();
});
addEventListener("blur", lose);
setInterval(report, HEARTBEAT_MS);

for (const button of document.querySelectorAll("[data-verb]")) {
  button.onclick = () => {
    order(button.dataset.verb);
    button.blur(); // Or the next Enter would press it again.
  };
}
$("instruct").onsubmit = (event) => {
  event.preventDefault();
  order("instruction", { text: $("wording").value });
  document.activeElement.blur();
};

// Where the browser knows the layout, keys are named as they are printed.
function useLayout(map) {
  layout = map;
  const driving = [...AXES.flat(), OPEN, CLOSE].map((code) => map.get(code));
  for (const hint of document.querySelectorAll("kbd")) hint.hidden = driving.includes(hint.textContent.toLowerCase());
}
navigator.keyboard?.getLayoutMap().then(useLayout, () => {});

function describeKeys(axes) {
  const name = (code) => layout?.get(code)?.toUpperCase() ?? code.replace("Key", "").replace("Comma", ",");
  const moves = axes.slice(0, AXES.length).map((axis, i) => `${AXES[i].map(name).join("/")} ${axis}`);
  return ["Hold Space, or a gamepad's right bumper, to take over", ...moves, `${name(OPEN)}/${name(CLOSE)} open/close`].join(" · ");
}

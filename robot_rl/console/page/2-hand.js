// The keyboard and the gamepad. Keys go by position, so the layout does not matter.

const AXES = [["KeyW", "KeyS"], ["KeyA", "KeyD"], ["KeyE", "KeyQ"], ["KeyL", "KeyJ"], ["KeyI", "KeyK"], ["KeyU", "KeyO"], ["KeyM", "Comma"]];
const OPEN = "KeyF";
const CLOSE = "KeyG";
const KEY_ORDERS = { enter: "start", p: "pause", r: "reset", y: "success", n: "failure", x: "discard", z: "undo" };
const PAD_ORDERS = { 0: "success", 1: "failure", 2: "discard", 3: "start", 8: "stop", 9: "pause" };
const PAD_TAKEOVER = 5;
const DEAD_ZONE = 0.15;
const HEARTBEAT_MS = 25;
const down = new Set();
let padWas = [];
let engaged = false;

function keyboardHand() {
  const push = ([plus, minus]) => down.has(plus) - down.has(minus);
  return down.has("Space") ? { axes: AXES.map(push), grip: push([OPEN, CLOSE]) } : null;
}

function padHand(pad) {
  const held = (button) => Number(pad.buttons[button]?.pressed ?? false);
  const stick = (axis) => -Math.sign(pad.axes[axis]) * Math.max(0, Math.abs(pad.axes[axis]) - DEAD_ZONE) / (1 - DEAD_ZONE);
  for (const [button, verb] of Object.entries(PAD_ORDERS)) if (held(button) && !padWas[button]) order(verb);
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

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !$("replay").open && event.target !== $("wording")) return order("stop");
  if (event.target === $("wording") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.code === "Space") event.preventDefault();
  if (event.repeat) return;
  down.add(event.code);
  report();
  const verb = KEY_ORDERS[event.key.toLowerCase()];
  const driving = down.has("Space") && [...AXES.flat(), OPEN, CLOSE].includes(event.code);
  const pressesButton = event.key === "Enter" && event.target.tagName === "BUTTON";
  if (verb && !driving && !pressesButton && !$("replay").open) order(verb);
});
addEventListener("keyup", (event) => {
  if (event.code === "Space" && event.target !== $("wording")) event.preventDefault();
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

function describeKeys(axes) {
  const name = (code) => code.replace("Key", "").replace("Comma", ",");
  const moves = axes.slice(0, AXES.length).map((axis, i) => `${AXES[i].map(name).join("/")} ${axis}`);
  return ["Hold Space, or a gamepad's right bumper, to take over", ...moves, "F/G open/close"].join(" · ");
}

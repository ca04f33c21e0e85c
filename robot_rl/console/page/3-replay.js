// Past episodes: the lists, and the player in which a verdict is corrected.

let watched = null;
let ruled = null;
let playing = false;
let fetching = false;

const keyOf = ({ actor, episode }) => `${actor}/${episode}`;

function verdictOf(outcome) {
  if (outcome.reset) return ["", "quiet"];
  if (outcome.discarded) return ["discarded", "quiet"];
  if (outcome.verdict === null) return [outcome.interrupted ? "not counted" : "no verdict", "quiet"];
  if (outcome.judge === "model") return [outcome.verdict ? "success, says the model" : "failure, says the model", "quiet"];
  if (outcome.verdict) return ["success", "good"];
  return [outcome.terminated ? "failure, false done" : "failure", "bad"];
}

function kindOf(outcome) {
  const kinds = ["reset", "demonstration", "backward", "test"].filter((kind) => outcome[kind]);
  return kinds[0] ?? (outcome.human_ticks || outcome.guided_ticks ? "with help" : "alone");
}

function titleOf(outcome) {
  const several = latest.outcomes.some(({ actor }) => actor !== outcome.actor);
  return `${several ? keyOf(outcome) : outcome.episode} · ${kindOf(outcome)}`;
}

function drawEpisodes(list, outcomes) {
  const key = JSON.stringify(outcomes);
  if (list.dataset.key === key) return;
  list.dataset.key = key;
  list.replaceChildren(
    ...outcomes.map((outcome) => {
      const [item, button] = [element("li"), element("button")];
      button.append(element("span", titleOf(outcome)), element("span", ...verdictOf(outcome)));
      button.onclick = () => watch(outcome);
      item.append(button);
      return item;
    }),
  );
}

function drawReview({ unsure, unreviewed }) {
  $("review").hidden = !unreviewed;
  $("unreviewed").textContent = `Only the learned done has judged ${countOf(unreviewed, "episode")}. Open one, and your verdict replaces the model's.`;
  drawEpisodes($("unsure"), unsure);
  if (!ruled || unsure.some((outcome) => keyOf(outcome) === ruled)) return;
  ruled = null;
  const { goal, status } = latest;
  if (unsure.length && !mayMove() && !(status.phase === "review" && goal.done === goal.total)) watch(unsure[0]);
}

function modelSaid({ done_probability, terminated, fault }) {
  const probability = done_probability === null ? "" : `The learned done's probability reached ${done_probability.toFixed(2)}`;
  const ended = terminated ? (probability ? ", and it ended the episode" : "The learned done ended it") : "";
  return [probability + ended, fault].filter(Boolean).join(" · ");
}

function watch(outcome) {
  watched = outcome;
  play(false);
  $("replayed").textContent = [`Episode ${titleOf(outcome)}`, verdictOf(outcome)[0]].filter(Boolean).join(" · ");
  $("said").textContent = modelSaid(outcome);
  Object.assign($("scrub"), { max: outcome.ticks, value: outcome.ticks });
  for (const button of document.querySelectorAll("[data-ruling]")) button.hidden = outcome.reset;
  showFrames($("past"), {}); // A verdict must not be given on the last episode's picture.
  $("replay").show(); // A modal one would shut out the Stop button.
  showTick();
}

// After one that the model was unsure of, the next opens by itself.
function rule(verb) {
  order(verb, { episode: watched.episode, actor: watched.actor });
  ruled = latest.unsure.map(keyOf).find((key) => key === keyOf(watched));
  $("replay").close();
}

async function showTick() {
  if (fetching) return;
  fetching = true;
  const [shown, tick] = [watched, $("scrub").value];
  try {
    const reply = await fetch(`replay?token=${token}&actor=${encodeURIComponent(shown.actor)}&episode=${shown.episode}&tick=${tick}`);
    const past = reply.ok ? await reply.json() : { frames: {}, error: await reply.text() };
    if (shown === watched) showFrames($("past"), past.frames);
    $("caption").textContent = past.error ?? `Tick ${tick} · ${past.control} · ${past.instruction}`;
  } finally {
    fetching = false;
  }
  if (shown !== watched || tick !== $("scrub").value) showTick();
}

function play(on) {
  clearInterval(playing);
  $("play").textContent = on ? "Pause" : "Play";
  const step = () => {
    $("scrub").stepUp();
    showTick();
    if ($("scrub").value === $("scrub").max) play(false);
  };
  playing = on && setInterval(step, 1000 / latest.rate_hz);
}

$("play").onclick = () => {
  if (!playing && $("scrub").value === $("scrub").max) $("scrub").value = 0;
  play(!playing);
};
$("scrub").oninput = showTick;
$("close").onclick = () => $("replay").close();
$("replay").onclose = () => {
  play(false);
  document.activeElement.blur();
};
for (const button of document.querySelectorAll("[data-ruling]")) button.onclick = () => rule(button.dataset.ruling);

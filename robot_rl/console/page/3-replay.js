// Past episodes: the list, and the player in which a verdict is corrected.

let watched = null;
let playing = false;
let fetching = false;

function verdictOf(outcome) {
  if (outcome.discarded) return ["discarded", "quiet"];
  if (outcome.verdict === null) return ["no verdict", "quiet"];
  return outcome.verdict ? ["success", "good"] : ["failure", "bad"];
}

function titleOf(outcome) {
  const kind = outcome.demonstration ? "demonstration" : outcome.human_ticks || outcome.guided_ticks ? "with help" : "alone";
  return `${outcome.episode} · ${kind}`;
}

function drawEpisodes(outcomes) {
  const list = $("episodes");
  const key = JSON.stringify(outcomes);
  if (list.dataset.key === key) return;
  list.dataset.key = key;
  list.replaceChildren(
    ...outcomes.toReversed().map((outcome) => {
      const [item, button] = [element("li"), element("button")];
      button.append(element("span", titleOf(outcome)), element("span", ...verdictOf(outcome)));
      button.onclick = () => watch(outcome);
      item.append(button);
      return item;
    }),
  );
}

function watch(outcome) {
  watched = outcome;
  $("replayed").textContent = `Episode ${titleOf(outcome)} · ${verdictOf(outcome)[0]}`;
  Object.assign($("scrub"), { max: outcome.ticks, value: outcome.ticks });
  $("replay").show(); // A modal one would shut out the Stop button.
  showTick();
}

async function showTick() {
  if (fetching) return;
  fetching = true;
  const [episode, tick] = [watched.episode, $("scrub").value];
  try {
    const reply = await fetch(`replay?token=${token}&episode=${episode}&tick=${tick}`);
    const past = reply.ok ? await reply.json() : { frames: {}, error: await reply.text() };
    showFrames($("past"), past.frames);
    $("caption").textContent = past.error ?? `Tick ${tick} · ${past.control} · ${past.instruction}`;
  } finally {
    fetching = false;
  }
  if (episode !== watched.episode || tick !== $("scrub").value) showTick();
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
for (const button of document.querySelectorAll("[data-ruling]")) {
  button.onclick = () => {
    order(button.dataset.ruling, { episode: watched.episode });
    $("replay").close();
  };
}

// The live view.

const WHO = { policy: "Policy is driving", human: "Operator is driving", guide: "Returning", hold: "Holding still" };
const PHASES = { loading: "Getting ready", waiting: "Ready to start", verdict: "Your verdict?", finished: "All done", review: "Review" };
const NEWS_MS = 8000;
let verdicts = null;
let news = { text: "", at: 0 };

function promptOf({ status, setup, unreviewed }) {
  if (status.phase === "verdict") return status.terminated ? "The learned done ended this episode. Was it right: did it succeed?" : "Did it succeed?";
  if (status.phase === "review") return unreviewed ? "Judge the episodes in the list. Each verdict is saved at once" : "No episode has only the model's verdict. You can still change any";
  if (status.phase !== "finished") return setup && status.phase === "running" ? "" : status.prompt;
  return `That was the last episode. ${unreviewed ? "Review those that the model was least sure of" : "Correct or discard any"}, then finish`;
}

// No verdict changes in silence, and nor does an episode end in a way that nobody pressed for.
function drawNews({ outcomes, status }) {
  const now = new Map(outcomes.map((outcome) => [keyOf(outcome), verdictOf(outcome)[0]]));
  for (const outcome of verdicts ? outcomes : []) {
    const [was, is] = [verdicts.get(keyOf(outcome)), now.get(keyOf(outcome))];
    const fresh = was === undefined && status.episode !== null; // Otherwise it is of an earlier sitting.
    let text = "";
    if (was !== undefined && was !== is) text = `Episode ${outcome.episode} is now: ${is}`;
    else if (fresh && is === "not counted") text = `Episode ${outcome.episode} had no verdict, so it does not count`;
    else if (fresh && outcome.terminated) text = `The learned done ended episode ${outcome.episode}: ${is}`;
    if (text) news = { text, at: performance.now() };
  }
  verdicts = now;
  note("last", performance.now() - news.at < NEWS_MS ? news.text : "");
}

function drawGoal(goal) {
  $("goal").hidden = !goal?.total;
  if (!goal?.total) return;
  $("count").textContent = `${goal.done} of ${countOf(Math.max(goal.done, goal.total), goal.noun)}`;
  Object.assign($("bar"), { max: goal.total, value: goal.done });
}

function drawFigures({ figures, outcomes }) {
  $("figures").hidden = outcomes.every((outcome) => outcome.demonstration);
  $("recent").textContent = figures.episodes ? `Last ${countOf(figures.episodes, "episode")} with a verdict` : "No verdict yet, apart from tests";
  for (const [id, share] of [["unassisted", figures.unassisted], ["assisted", figures.assisted], ["rate", figures.takeovers]]) {
    $(id).textContent = share || "–";
  }
  const rows = [["False dones", figures.false_dones, figures.false_dones]];
  if (figures.by_model) rows.unshift(["Judged by the model", `${figures.by_model} of ${figures.episodes}`]);
  if (figures.tests.length) rows.push(["Tests passed", `${figures.tests.filter(Boolean).length}/${figures.tests.length}`]);
  showList($("record"), rows);
}

// The job has closed the robot. With its result, the server has gone too.
function drawEnd({ result, stopped, setup }) {
  $("replay").close();
  $("control").textContent = !result ? "Finishing" : result.failed ? "Failed" : stopped && !setup ? "Stopped" : "Finished";
  $("control").dataset.who = result?.failed ? "failed" : "hold";
  const text = result ? result.text || "The job has ended." : "The robot gets no more commands. The result is on its way.";
  $("words").replaceChildren(...text.split("\n").map((line) => element("p", line)));
  $("result").hidden = false;
  $("report").hidden = !result?.report;
  if (result?.report) $("report").href = URL.createObjectURL(new Blob([result.report], { type: "text/html" }));
  scrollTo(0, 0);
}

function drawCurve({ progress, takeovers, tick }) {
  const step = 300 / Math.max(tick, 30);
  $("progress").setAttribute("points", progress.map(([i, value]) => `${i * step},${78 - 76 * value}`).join(" "));
  $("takeovers").setAttribute("d", takeovers.map((i) => `M${i * step} 0h${step}v80h${-step}z`).join(""));
}

function drawHealth({ status, rate_hz }) {
  const { learner, delay_ticks } = status;
  const rows = [["Console link", `${Math.round(roundTrip)} ms`, roundTrip > 200]];
  if (delay_ticks !== null) rows.push(["Inference delay", `${Math.round((1000 * delay_ticks) / rate_hz)} ms, ${status.inference}`]);
  if (learner) {
    const silent = learner.silent_seconds > 2;
    rows.push(["Learner link", silent ? `silent for ${Math.round(learner.silent_seconds)} s` : `${countOf(learner.unacknowledged, "tick")} on the way`, silent]);
    rows.push(["Learner", `${learner.updates} updates` + (learner.reward_backlog ? `, ${learner.reward_backlog} unlabelled` : "")]);
  }
  if (status.late_ticks !== null) rows.push(["Late ticks", status.late_ticks]);
  rows.push(["Safety", status.violations.join(", ").replaceAll("_", " ") || "clear", status.violations.length]);
  if (status.device_lost) rows.push(["Input device", "lost", true]);
  showList($("health"), rows);
}

function setInert(inert) {
  for (const part of document.querySelectorAll("main, dialog")) part.inert = inert;
}

function draw(snapshot) {
  const { status } = snapshot;
  document.body.dataset.mode = snapshot.ended ? "ended" : snapshot.setup ? "setup" : status.phase === "review" ? "review" : "live";
  setInert(false);
  if (snapshot.ended) {
    $("where").textContent = status.job;
    return drawEnd(snapshot);
  }
  const last = ["finished", "review"].includes(status.phase);
  const running = status.phase === "running";
  const kind = status.demonstration ? "demonstration" : "episode";
  const clock = `${(status.tick / snapshot.rate_hz).toFixed(1)} s`;
  $("where").textContent = status.episode === null || snapshot.setup || last ? status.job : `${status.job} · ${kind} ${status.episode} · ${clock}`;
  $("control").textContent = snapshot.stopped ? "Stopping" : running ? WHO[status.control] : PHASES[status.phase];
  $("control").dataset.who = running ? status.control : "hold";
  $("instruction").textContent = status.instruction;
  $("keys").textContent = describeKeys(snapshot.axes);
  $("start").firstChild.textContent = running ? "Resume " : last ? "Finish " : "Start ";
  $("start").disabled = running ? !status.held || status.held === YOUR_MOVE : !(last || status.phase === "waiting");
  $("pause").disabled = $("reset").disabled = !running;
  // While the robot is driven, every key is a control.
  $("wording").readOnly = running && status.held !== "Paused";
  $("wording").placeholder = $("wording").readOnly ? "Pause to give another instruction" : "Another instruction, from the next episode";
  note("call", status.call && `The robot needs a person: ${status.call}.`);
  note("unattended", status.unattended ? "Unattended practice: the robot moves by itself. Keep out of its reach." : "");
  note("held", status.held);
  note("alarm", status.alarm && `${status.alarm}: take over?`);
  note("prompt", promptOf(snapshot));
  note("notice", status.notice);
  showFrames($("cameras"), snapshot.frames);
  showFrames($("picture"), snapshot.picture, ", then");
  drawCurve(status);
  drawHealth(snapshot);
  drawFigures(snapshot);
  drawGoal(snapshot.goal);
  drawNews(snapshot);
  drawEpisodes($("episodes"), snapshot.outcomes.toReversed());
  drawReview(snapshot);
  drawSetup(snapshot.setup);
}

// A picture that has stopped must not pass for a live one, nor a button that can do nothing.
setInterval(() => {
  const offline = performance.now() - heardAt > STALE_MS && !latest?.result;
  document.body.classList.toggle("offline", offline);
  setInert(socket.readyState !== WebSocket.OPEN && !latest?.result);
  if (!offline || !latest) return;
  $("control").textContent = latest.stopped ? "Stopped" : "No connection";
  $("control").dataset.who = "hold";
}, 250);

connect();

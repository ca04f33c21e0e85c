// The live view.

const WHO = { policy: "Policy is driving", human: "Operator is driving", guide: "Returning", hold: "Holding still" };
const PHASES = { loading: "Getting ready", waiting: "Ready to start", verdict: "Your verdict?", finished: "All done" };
const PHASE_PROMPTS = {
  verdict: "Did it succeed?",
  finished: "That was the last episode. Correct or discard any, then finish",
};

function note(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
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
    rows.push(["Learner link", silent ? `silent for ${Math.round(learner.silent_seconds)} s` : `${learner.unacknowledged} ${learner.unacknowledged === 1 ? "tick" : "ticks"} on the way`, silent]);
    rows.push(["Learner", `${learner.updates} updates` + (learner.reward_backlog ? `, ${learner.reward_backlog} unlabelled` : "")]);
  }
  rows.push(["Late ticks", status.late_ticks]);
  rows.push(["Safety", status.violations.join(", ").replaceAll("_", " ") || "clear", status.violations.length]);
  if (status.device_lost) rows.push(["Input device", "lost", true]);
  showList($("health"), rows);
}

function draw(snapshot) {
  const { status, rates } = snapshot;
  const running = status.phase === "running";
  const kind = status.demonstration ? "demonstration" : "episode";
  const clock = `${(status.tick / snapshot.rate_hz).toFixed(1)} s`;
  $("where").textContent = status.episode === null || snapshot.setup ? status.job : `${status.job} · ${kind} ${status.episode} · ${clock}`;
  $("control").textContent = snapshot.stopped ? "Stopping" : running ? WHO[status.control] : PHASES[status.phase];
  $("control").dataset.who = running ? status.control : "hold";
  $("instruction").textContent = status.instruction;
  $("keys").textContent = describeKeys(snapshot.axes);
  $("start").firstChild.textContent = running ? "Resume " : status.phase === "finished" ? "Finish " : "Start ";
  $("start").disabled = running ? !status.held : !["waiting", "finished"].includes(status.phase);
  $("pause").disabled = $("reset").disabled = !running;
  // While the robot is driven, every key is a control.
  $("wording").readOnly = running && status.held !== "Paused";
  $("wording").placeholder = $("wording").readOnly ? "Pause to give another instruction" : "Another instruction, from the next episode";
  note("call", status.call && `The robot needs a person: ${status.call}.`);
  note("unattended", status.unattended ? "Unattended practice: the robot moves by itself. Keep out of its reach." : "");
  note("held", status.held);
  note("alarm", status.alarm && `${status.alarm}: take over?`);
  note("prompt", snapshot.setup ? "" : (PHASE_PROMPTS[status.phase] ?? status.prompt));
  note("notice", status.notice);
  $("recent").textContent = `Last ${rates.episodes} episodes`;
  for (const [id, share] of [["unassisted", rates.unassisted], ["assisted", rates.assisted], ["rate", rates.takeovers]]) {
    $(id).textContent = rates.episodes ? `${Math.round(100 * share)}%` : "–";
  }
  showFrames($("cameras"), snapshot.frames);
  showFrames($("picture"), snapshot.picture, ", then");
  drawCurve(status);
  drawHealth(snapshot);
  drawEpisodes(snapshot.outcomes);
  drawSetup(snapshot.setup);
}

// A picture that has stopped must not pass for a live one.
setInterval(() => {
  const offline = performance.now() - heardAt > STALE_MS;
  document.body.classList.toggle("offline", offline);
  if (!offline || !latest) return;
  $("control").textContent = latest.stopped ? "Stopped" : "No connection";
  $("control").dataset.who = "hold";
}, 250);

connect();

// Set-up: naming cameras, dragging a crop, and what has been saved.

const SLIP_PX = 20; // A drag that is no wider or no taller than this was a click.
let dragging = null;

function pixelAt(image, event) {
  const box = image.getBoundingClientRect();
  const within = (share) => Math.min(1, Math.max(0, share));
  return [
    Math.round(within((event.clientX - box.left) / box.width) * dragging.size[0]),
    Math.round(within((event.clientY - box.top) / box.height) * dragging.size[1]),
  ];
}

$("cameras").onpointerdown = (event) => {
  const image = event.target;
  if (!latest?.setup || !image.naturalWidth) return;
  dragging = { image, size: [image.naturalWidth, image.naturalHeight], x: event.clientX, y: event.clientY };
  dragging.from = pixelAt(image, event);
  image.setPointerCapture(event.pointerId);
};
$("cameras").onpointermove = (event) => {
  if (!dragging) return;
  const [[a, b], [c, d]] = [dragging.from, pixelAt(dragging.image, event)];
  const meant = Math.min(Math.abs(event.clientX - dragging.x), Math.abs(event.clientY - dragging.y)) > SLIP_PX;
  dragging.box = meant && [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
};
$("cameras").onpointerup = () => {
  if (dragging?.box) order("crop", { text: dragging.image.alt, box: dragging.box });
  dragging = null;
};
$("cameras").onpointercancel = () => (dragging = null);
$("naming").onsubmit = (event) => {
  event.preventDefault();
  const boxes = [...$("names").querySelectorAll("input")];
  order("name", { names: Object.fromEntries(boxes.map((box) => [box.name, box.value.trim()])) });
  document.activeElement.blur();
};

function drawNames(names) {
  if ($("names").dataset.key !== JSON.stringify(names)) {
    $("names").dataset.key = JSON.stringify(names);
    $("names").replaceChildren(
      ...Object.entries(names).map(([own, name], i) => {
        const label = element("label", `Camera ${i + 1}`);
        label.append(Object.assign(element("input"), { name: own, value: name, maxLength: 64, autocomplete: "off" }));
        return label;
      }),
    );
  }
  for (const box of $("names").querySelectorAll("input")) {
    box.readOnly = mayMove();
    box.title = box.readOnly ? "Pause to type a name" : "";
  }
}

function drawSetup(setup) {
  if (!setup) return;
  drawNames(setup.names);
  $("pose").hidden = setup.pose === null;
  $("posing").textContent = setup.pose === null
    ? "This robot's driver chooses its own reset pose."
    : "Drive to where episodes should begin. Reset then goes there.";
  $("revert").disabled = !setup.changes;
  for (const figure of $("cameras").children) {
    const image = figure.firstChild;
    figure.children[1].textContent = `${Object.keys(setup.names).indexOf(image.alt) + 1} · ${setup.names[image.alt]}`;
    if (!image.naturalWidth) continue;
    figure.querySelector(".crop")?.remove();
    const box = (dragging?.image === image && dragging.box) || setup.crops[image.alt];
    if (!box) continue;
    const [left, top, right, bottom] = box.map((edge, i) => (100 * edge) / (i % 2 ? image.naturalHeight : image.naturalWidth));
    const outline = figure.appendChild(element("div", "", "crop"));
    Object.assign(outline.style, { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` });
  }
  showList($("cell"), [
    ["Marks", setup.marks],
    ...Object.entries(setup.workspace).map(([axis, [low, high]]) => [`Workspace in ${axis}`, `${low} to ${high}`]),
    ...Object.entries(setup.crops).map(([camera, box]) => [`Crop of ${setup.names[camera]}`, box.join(", ")]),
    ["Reset pose", (setup.pose ?? "the driver's own") + (setup.outside.length ? `: outside the workspace in ${setup.outside.join(", ")}` : ""), setup.outside.length],
    ["References", setup.references ? "saved" : "none"],
    ["Saved in", setup.file],
  ]);
}

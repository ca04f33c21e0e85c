// Set-up: dragging a crop, and what has been saved.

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
  dragging = { image, size: [image.naturalWidth, image.naturalHeight] };
  dragging.from = pixelAt(image, event);
  image.setPointerCapture(event.pointerId);
};
$("cameras").onpointermove = (event) => {
  if (!dragging) return;
  const [[a, b], [c, d]] = [dragging.from, pixelAt(dragging.image, event)];
  dragging.box = [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
};
$("cameras").onpointerup = () => {
  if (dragging?.box) order("crop", { text: dragging.image.alt, box: dragging.box });
  dragging = null;
};
$("uncrop").onclick = () => Object.keys(latest.setup.crops).forEach((text) => order("crop", { text }));

function drawSetup(setup) {
  $("setup").hidden = !setup;
  document.body.classList.toggle("cropping", Boolean(setup));
  for (const part of document.querySelectorAll(".judge, #instruct")) part.hidden = Boolean(setup);
  if (!setup) return;
  for (const figure of $("cameras").children) {
    const image = figure.firstChild;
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
    ...Object.entries(setup.workspace).map(([axis, [low, high]]) => [axis, `${low} to ${high}`]),
    ...Object.entries(setup.crops).map(([camera, box]) => [`Crop of ${camera}`, box.join(", ")]),
    ["References", setup.references ? "saved" : "none"],
    ["Saved in", setup.file],
  ]);
}

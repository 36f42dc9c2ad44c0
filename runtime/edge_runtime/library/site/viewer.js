// One photo, large, with what is known of it.
"use strict";

const viewer = (() => {
  const years = (face) => `${Math.round(face.age)} ± ${Math.round(face.std)}`;
  const overlap = (a, b) =>
    Math.max(0, Math.min(a.right, b.right) - Math.max(a.left, b.left)) * Math.max(0, Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
  let photo;

  // Each label goes to the side of its box where it hides least of the other faces and labels, inside the picture.
  function placeLabels() {
    const frame = $("frame").getBoundingClientRect();
    const boxes = [...$("boxes").querySelectorAll("div")];
    const taken = boxes.map((box) => box.getBoundingClientRect());
    $("boxes").querySelectorAll("span").forEach((label, at) => {
      const [box, width, height] = [taken[at], label.offsetWidth, label.offsetHeight];
      const corners = [[box.left, box.bottom], [box.left, box.top - height], [box.right - width, box.bottom], [box.right - width, box.top - height],
        [box.right, box.top], [box.left - width, box.top], [box.left, box.bottom + height], [box.left, box.top - 2 * height]];
      const places = corners.map(([x, y]) => new DOMRect(
        Math.max(frame.left, Math.min(x, frame.right - width)), Math.max(frame.top, Math.min(y, frame.bottom - height)), width, height));
      const cost = (place) => taken.reduce((sum, other, i) => sum + overlap(place, other) * (i === at ? 0.1 : 1), 0);
      const best = places.reduce((one, other) => (cost(other) < cost(one) ? other : one));
      Object.assign(label.style, { left: `${best.left - frame.left}px`, top: `${best.top - frame.top}px` });
      taken.push(best);
    });
  }

  function describe() {
    if (!$("viewer").open) return;
    const { size, taken, scores = [], faces = [], original } = library.details.get(library.ids[photo]) ?? {};
    const seconds = library.seconds[photo];
    const facts = [(taken ?? library.dates[photo]).slice(0, 16).replace("T", " "), size?.join(" × "), seconds !== undefined && `video, ${clock(seconds)}`];
    if (size) $("frame").style.setProperty("--shape", size[0] / size[1]);
    $("scroller").className = size && size[1] > 3.5 * size[0] ? "tall" : "";
    $("facts").textContent = facts.filter(Boolean).join(" · ");
    $("faces").hidden = !faces.length;
    $("ages").textContent = `Estimated ages, which can be years off: ${faces.map(years).join(", ")}`;
    $("original").hidden = !original;
    $("original").href = original ?? "";
    $("scores").replaceChildren(...scores.map(([label, score]) => {
      const bar = element("i");
      bar.style.setProperty("--score", `${100 * score}%`);
      const className = tagsOf(photo).includes(label) ? "tag" : "";
      return element("li", { className }, element("span", {}, label), bar, score.toFixed(2));
    }));
    $("boxes").hidden = !$("show-boxes").checked || !$("large").naturalWidth;
    $("boxes").replaceChildren(...faces.flatMap((face) => {
      const box = element("div");
      ["left", "top", "width", "height"].forEach((side, i) => (box.style[side] = `${(100 * face.box[i]) / size[i % 2]}%`));
      return [box, element("span", {}, years(face))];
    }));
    placeLabels();
  }

  function swipes(step) {
    let start;
    $("stage").ontouchstart = (event) => (start = event.touches.length === 1 ? event.touches[0] : null);
    $("stage").ontouchend = ({ changedTouches: [end] }) => {
      if (!start || visualViewport.scale > 1) return; // Zoomed in, a swipe moves the picture.
      const [across, down] = [end.clientX - start.clientX, end.clientY - start.clientY];
      if (Math.abs(across) > Math.max(60, 2 * Math.abs(down))) step(-Math.sign(across));
    };
  }

  return {
    describe,
    start(step, close) {
      $("previous").onclick = () => step(-1);
      $("next").onclick = () => step(1);
      $("close").onclick = close;
      $("viewer").oncancel = (event) => (event.preventDefault(), close());
      $("viewer").onkeydown = (event) => event.altKey || step({ ArrowLeft: -1, ArrowRight: 1 }[event.key]);
      $("show-boxes").onchange = describe;
      new ResizeObserver(placeLabels).observe($("frame"));
      swipes(step);
    },
    show(shown, position) {
      photo = shown[position];
      const [key, folder] = [keyOf(photo), library.folders[library.inFolder[photo]]];
      // A new element, since the old one would go on showing the last photo until this one has come.
      const large = picture(`large/${key.slice(0, 2)}/${key}-${library.size}.jpg`, { id: "large", alt: library.names[photo] });
      const report = (text) => large.isConnected && (($("trouble").textContent = text), describe());
      large.addEventListener("load", () => report(""));
      large.addEventListener("error", () => report("This picture did not load. Trying again…"));
      $("picture").replaceChildren(picture(thumbnailOf(key)), large);
      $("trouble").textContent = "";
      $("scroller").scrollTop = 0;
      $("position").textContent = `${(position + 1).toLocaleString()} of ${shown.length.toLocaleString()}`;
      $("name").textContent = library.names[photo];
      Object.assign($("folder"), { hidden: folder === ".", textContent: folder, href: `#${new URLSearchParams({ folder })}` });
      $("previous").style.opacity = position ? 1 : 0.25;
      $("next").style.opacity = position < shown.length - 1 ? 1 : 0.25;
      loadScript(`details/${Math.floor(library.ids[photo] / library.group)}.js`);
      if (!$("viewer").open) $("viewer").showModal();
      describe();
    },
  };
})();

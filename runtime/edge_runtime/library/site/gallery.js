// photos.js calls gallery.start, and each file in details/ calls gallery.details.
// Users' text only ever goes into textContent and attributes. The filters live in the address, so Back works.
"use strict";

const gallery = (() => {
  const PAGE = 120;
  const $ = (id) => document.getElementById(id);
  const fields = [...$("filters").querySelectorAll("input")];
  const details = new Map();
  const requested = new Set();
  let site, photos, shown, drawn, month, current;

  function element(name, properties = {}, ...children) {
    const made = Object.assign(document.createElement(name), properties);
    made.append(...children);
    return made;
  }

  const thumbnail = (key) => element("img", { loading: "lazy", alt: "", src: `thumbnails/${key.slice(0, 2)}/${key}.jpg` });
  const counted = (count) => `${count.toLocaleString()} photo${count === 1 ? "" : "s"}`;
  const filters = () => new URLSearchParams(location.hash.slice(1));
  const tagsOf = (photo) => photo.tags.map((tag) => site.albums[tag].label);

  function change(edit) {
    const chosen = filters();
    edit(chosen);
    location.hash = chosen.toString();
  }

  function matcher(chosen) {
    const tags = chosen.getAll("tag").map((label) => site.albums.findIndex((album) => album.label === label));
    const [since, until, youngest, oldest] = fields.map((field) => chosen.get(field.name));
    const inRange = (age) => age >= Number(youngest ?? 0) && age <= Number(oldest ?? Infinity);
    return (photo) =>
      tags.every((tag) => photo.tags.includes(tag)) &&
      (!since || photo.date >= since) &&
      (!until || (photo.date && photo.date <= until)) &&
      (!(youngest || oldest) || photo.ages.some(inRange));
  }

  function refresh() {
    const chosen = filters();
    const counts = site.albums.map(() => 0);
    $("viewer").close();
    shown = photos.filter(matcher(chosen));
    for (const photo of shown) for (const tag of photo.tags) counts[tag] += 1;
    site.albums.forEach(({ label, button }, tag) => {
      button.setAttribute("aria-pressed", chosen.has("tag", label));
      button.hidden = !counts[tag] && !chosen.has("tag", label);
      button.lastChild.textContent = counted(counts[tag]);
    });
    for (const field of fields) if (field !== document.activeElement) field.value = chosen.get(field.name) ?? "";
    $("count").textContent = [chosen.getAll("tag").join(" + "), counted(shown.length)].filter(Boolean).join(" · ");
    $("clear").hidden = !chosen.size;
    $("nothing").hidden = shown.length > 0;
    $("grid").replaceChildren();
    [drawn, month] = [0, null];
    drawMore();
    return counts;
  }

  function monthName(date) {
    if (!date) return "No date";
    return new Date(`${date}T12:00`).toLocaleDateString(undefined, { year: "numeric", month: "long" });
  }

  function drawMore() {
    for (const photo of shown.slice(drawn, drawn + PAGE)) {
      if (month !== photo.date.slice(0, 7)) $("grid").append(element("h2", {}, monthName(photo.date)));
      month = photo.date.slice(0, 7);
      const position = drawn++;
      const ariaLabel = [...tagsOf(photo), photo.date].filter(Boolean).join(", ") || "Photo";
      const properties = { id: `photo-${position}`, ariaLabel, onclick: () => view(position) };
      $("grid").append(element("button", properties, thumbnail(photo.key)));
    }
    // Observing anew reports again, in case the end of the grid is still in sight.
    end.disconnect();
    if (drawn < shown.length) end.observe($("more"));
  }

  const end = new IntersectionObserver(([entry]) => entry.isIntersecting && drawMore(), { rootMargin: "600px" });

  function view(position) {
    if (!shown[position]) return;
    current = position;
    const { id, key } = shown[position];
    const group = Math.floor(id / site.group);
    if (!requested.has(group)) document.head.append(element("script", { src: `details/${group}.js` }));
    requested.add(group);
    $("large").src = `large/${key.slice(0, 2)}/${key}-${site.size}.jpg`;
    $("previous").style.opacity = position ? 1 : 0.25;
    $("next").style.opacity = position < shown.length - 1 ? 1 : 0.25;
    describe();
    if (!$("viewer").open) $("viewer").showModal();
  }

  function describe() {
    const photo = shown[current];
    const { path = "", size = [1, 1], taken, scores = [], faces = [] } = details.get(photo?.id) ?? {};
    const years = (face) => `${Math.round(face.age)} ± ${Math.round(face.std)}`;
    $("frame").style.setProperty("--shape", size[0] / size[1]);
    $("large").alt = $("name").textContent = path.split("/").pop();
    $("path").textContent = path;
    $("facts").textContent = [taken?.slice(0, 16).replace("T", " "), path && size.join(" × ")].filter(Boolean).join(" · ");
    $("faces").textContent = faces.length ? `Estimated ages: ${faces.map(years).join(", ")}` : "";
    $("scores").replaceChildren(...scores.map(([label, score]) => {
      const bar = element("i");
      bar.style.setProperty("--score", `${100 * score}%`);
      const className = tagsOf(photo).includes(label) ? "tag" : "";
      return element("li", { className }, element("span", {}, label), bar, score.toFixed(2));
    }));
    $("boxes").replaceChildren(...faces.map((face) => {
      const box = element("div", {}, element("span", {}, years(face)));
      ["left", "top", "width", "height"].forEach((side, i) => (box.style[side] = `${(100 * face.box[i]) / size[i % 2]}%`));
      return box;
    }));
  }

  function moveInGrid(event) {
    const from = Number(event.target.id.replace("photo-", ""));
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    let to = $(`photo-${from + step}`);
    if (event.key === "ArrowUp" || event.key === "ArrowDown") {
      const offset = (tile) => Math.abs(tile.offsetLeft - event.target.offsetLeft);
      const near = Array.from({ length: 40 }, (_, i) => $(`photo-${from + step * (i + 1)}`));
      const others = near.filter((tile) => tile && tile.offsetTop !== event.target.offsetTop);
      to = others.filter((tile) => tile.offsetTop === others[0].offsetTop).sort((a, b) => offset(a) - offset(b))[0];
    }
    to?.focus();
  }

  function listen() {
    let touchedAt;
    addEventListener("hashchange", refresh);
    for (const field of fields) {
      field.onchange = () => change((chosen) => (field.value ? chosen.set(field.name, field.value) : chosen.delete(field.name)));
    }
    $("grid").onkeydown = moveInGrid;
    $("previous").onclick = () => view(current - 1);
    $("next").onclick = () => view(current + 1);
    $("close").onclick = () => $("viewer").close();
    $("viewer").onclose = () => $(`photo-${current}`)?.focus();
    $("viewer").onkeydown = (event) => view(current + { ArrowLeft: -1, ArrowRight: 1 }[event.key]);
    $("stage").ontouchstart = (event) => (touchedAt = event.touches.length === 1 ? event.touches[0].clientX : NaN);
    $("stage").ontouchend = (event) => {
      const moved = event.changedTouches[0].clientX - touchedAt;
      if (Math.abs(moved) > 60) view(current - Math.sign(moved));
    };
  }

  return {
    start(data) {
      site = data;
      photos = data.rows.map(([id, key, date, tags, ages]) => ({ id, key, date, tags, ages }));
      for (const album of site.albums) {
        const { label, cover } = album;
        const toggle = (chosen) => (chosen.has("tag", label) ? chosen.delete("tag", label) : chosen.append("tag", label));
        const parts = [thumbnail(cover), element("b", {}, label), element("span")];
        album.button = element("button", { title: label, onclick: () => change(toggle) }, ...parts);
      }
      const hasAges = photos.some((photo) => photo.ages.length);
      for (const label of document.querySelectorAll(".ages")) label.hidden = !hasAges;
      const counts = refresh();
      const largestFirst = [...counts.keys()].sort((a, b) => counts[b] - counts[a]);
      $("albums").append(...largestFirst.map((tag) => site.albums[tag].button));
      listen();
    },
    details(group) {
      for (const [id, entry] of Object.entries(group)) details.set(Number(id), entry);
      describe();
    },
  };
})();

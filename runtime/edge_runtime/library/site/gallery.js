// The address holds the filters and the open photo, and the page follows it, so Back and reload work.
// photos.js calls gallery.start, scores.js gallery.scores, and each file in details/ gallery.details.
"use strict";

const gallery = (() => {
  const fields = [...$("filters").elements];
  const wanted = () => new URLSearchParams(location.hash.slice(1));
  let shown = [], applied = null, position = -1, typingIn = null;

  function go(edit, { replace = false, state = {} } = {}) {
    const chosen = wanted();
    edit(chosen);
    if (String(chosen) === String(wanted())) return;
    rememberPlace();
    history[replace ? "replaceState" : "pushState"](state, "", `#${chosen}`);
    follow();
  }

  const rememberPlace = () => history.replaceState({ ...history.state, scroll: scrollY }, "");

  function follow() {
    const chosen = wanted();
    const id = chosen.get("photo");
    chosen.delete("photo");
    if (applied !== String(chosen)) filter(chosen);
    const last = position;
    position = id === null ? -1 : shown.indexOf(library.ids.indexOf(Number(id)));
    if (position >= 0) return viewer.show(shown, position);
    $("viewer").close();
    grid.reveal(last);
  }

  function filter(chosen) {
    if (chosen.get("score")) loadScript("scores.js");
    const result = filters.apply(chosen);
    [shown, applied, position] = [result.shown, String(chosen), -1];
    const counts = library.albums.map(() => 0);
    for (const photo of shown) for (const code of library.tags[photo]) counts[code.codePointAt(0) - 48]++;
    library.albums.forEach(({ label, include, exclude }, number) => {
      include.setAttribute("aria-pressed", chosen.has("tag", label) || chosen.has("any", label));
      exclude.setAttribute("aria-pressed", chosen.has("not", label));
      include.classList.toggle("empty", !counts[number]);
      include.lastChild.textContent = counted(counts[number]);
    });
    for (const field of fields) {
      const value = field.name === "match" && chosen.has("any") ? "any" : (chosen.get(field.name) ?? "");
      if (field !== typingIn) field.value = value;
    }
    $("logic").textContent = filters.inWords(chosen);
    $("count").textContent = counted(shown.length);
    $("notice").textContent = chosen.get("score") && !library.scores ? "Loading the scores…"
      : result.undated ? `(${counted(result.undated, "undated photo")} left out)` : "";
    $("clear").hidden = !chosen.size;
    $("nothing").hidden = shown.length > 0;
    grid.show(shown, history.state?.scroll ?? 0);
  }

  function toggle(label, kind) {
    typingIn = null;
    go((chosen) => {
      const wasOn = (kind === "not" ? ["not"] : ["tag", "any"]).some((key) => chosen.has(key, label));
      const key = kind === "not" ? kind : $("filters").elements.match.value || kind;
      for (const other of ["tag", "any", "not"]) chosen.delete(other, label);
      if (!wasOn) chosen.append(key, label);
    }, { state: { scroll: scrollY } });
  }

  // All that is typed into a field in one go makes one entry of the history.
  function edited(field) {
    const [replace, before] = [typingIn === field && history.state?.field === field.name, typingIn];
    typingIn = field;
    go((chosen) => {
      if (field.value) chosen.set(field.name, field.value);
      else chosen.delete(field.name);
      if (field.name !== "match") return;
      const labels = [...chosen.getAll("tag"), ...chosen.getAll("any")];
      for (const key of ["tag", "any"]) chosen.delete(key);
      for (const label of labels) chosen.append(field.value || "tag", label);
    }, { replace: replace && before.tagName === "INPUT", state: { field: field.name } });
  }

  function view(to, options) {
    if (to in shown) go((chosen) => chosen.set("photo", library.ids[shown[to]]), options);
  }

  function close() {
    if (history.state?.isFromGrid) history.back();
    else go((chosen) => chosen.delete("photo"), { replace: true, state: history.state });
  }

  function addAlbums() {
    const sizes = library.albums.map(() => 0);
    for (const tags of library.tags) for (const code of tags) sizes[code.codePointAt(0) - 48]++;
    for (const number of [...sizes.keys()].sort((a, b) => sizes[b] - sizes[a])) {
      const album = library.albums[number];
      const parts = [picture(thumbnailOf(album.cover)), element("b", {}, album.label), element("span")];
      const without = `Without ${album.label}`;
      album.include = element("button", { className: "include", title: album.label, onclick: () => toggle(album.label, "tag") }, ...parts);
      album.exclude = element("button", { className: "exclude", title: without, ariaLabel: without, onclick: () => toggle(album.label, "not") }, "⊘");
      $("albums").append(element("div", {}, album.include, album.exclude));
    }
  }

  function addFolders() {
    const paths = new Set(library.folders.flatMap((folder) => folder.split("/").map((_, at, parts) => parts.slice(0, at + 1).join("/"))));
    paths.delete(".");
    const inOrder = [...paths].map((path) => path.replaceAll("/", "\0")).sort().map((path) => path.split("\0"));
    const options = document.createDocumentFragment();
    for (const parts of inOrder) options.append(new Option("\u2003".repeat(parts.length - 1) + parts.at(-1), parts.join("/")));
    $("filters").elements.folder.append(new Option("All", ""), options);
    $("filters").elements.folder.parentElement.hidden = !paths.size;
  }

  function listen() {
    let timer;
    history.scrollRestoration = "manual";
    addEventListener("popstate", () => ((typingIn = null), follow()));
    addEventListener("scroll", () => (clearTimeout(timer), (timer = setTimeout(rememberPlace, 150))), { passive: true });
    addEventListener("beforeunload", rememberPlace);
    for (const field of fields) {
      field.oninput = () => edited(field);
      field.onblur = () => (typingIn = null);
    }
    $("filters").onsubmit = (event) => event.preventDefault();
    $("toggle").onclick = () => $("toggle").setAttribute("aria-expanded", $("filters").classList.toggle("open"));
    grid.start((to) => view(to, { state: { isFromGrid: true, scroll: scrollY } }));
    viewer.start((step) => view(position + step, { replace: true, state: history.state }), close);
  }

  return {
    start(data) {
      Object.assign(library, data);
      for (const column of ["dates", "names", "tags"]) library[column] = data[column].split("/");
      for (const label of document.querySelectorAll(".ages")) label.hidden = !Object.keys(data.ages).length;
      addAlbums();
      addFolders();
      listen();
      follow();
    },
    scores(columns) {
      [library.scores, applied] = [columns.map((column) => atob(column)), null];
      follow();
    },
    details(group) {
      for (const [id, entry] of Object.entries(group)) library.details.set(Number(id), entry);
      viewer.describe();
    },
  };
})();

// Which photos the address asks for. It has `tag`, `any` and `not` for albums, and a parameter for each field.
"use strict";

const filters = (() => {
  const folded = (text) => text.normalize("NFC").toLowerCase();
  const numberOf = (label) => library.albums.findIndex((album) => album.label === label);
  let names, folders;

  function hasAlbum(label, score) {
    const number = numberOf(label);
    if (number < 0) return () => false;
    if (score) return (photo) => library.scores[number].charCodeAt(photo) >= score;
    const code = String.fromCodePoint(48 + number);
    return (photo) => library.tags[photo].includes(code);
  }

  function hasWord(word) {
    names ??= folded(library.names.join("/")).split("/");
    folders ??= library.folders.map(folded);
    const inFolder = folders.map((folder) => folder !== "." && folder.includes(word));
    const isPath = word.includes("/");
    return (photo) =>
      inFolder[library.inFolder[photo]] ||
      (isPath ? `${folders[library.inFolder[photo]]}/${names[photo]}` : names[photo]).includes(word);
  }

  function tests(chosen) {
    const score = library.scores ? Number(chosen.get("score")) : 0;
    const any = chosen.getAll("any").map((label) => hasAlbum(label, score));
    const all = chosen.getAll("tag").map((label) => hasAlbum(label, score));
    if (any.length) all.push((photo) => any.some((has) => has(photo)));
    for (const has of chosen.getAll("not").map((label) => hasAlbum(label))) all.push((photo) => !has(photo));
    all.push(...folded(chosen.get("name") ?? "").split(/\s+/).filter(Boolean).map(hasWord));
    if (chosen.get("folder")) {
      const below = library.folders.map((folder) => `${folder}/`.startsWith(`${chosen.get("folder")}/`));
      all.push((photo) => below[library.inFolder[photo]]);
    }
    if (chosen.get("youngest") || chosen.get("oldest")) {
      const [youngest, oldest] = [Number(chosen.get("youngest") || 0), Number(chosen.get("oldest") || Infinity)];
      all.push((photo) => library.ages[photo]?.some((age) => age >= youngest && age <= oldest));
    }
    return all;
  }

  return {
    // The matching photos, and how many more would match if they had a date.
    apply(chosen) {
      const [all, since, until] = [tests(chosen), chosen.get("since"), chosen.get("until")];
      const shown = [];
      let undated = 0;
      for (let photo = 0; photo < library.ids.length; photo++) {
        if (!all.every((test) => test(photo))) continue;
        const date = library.dates[photo];
        if ((since || until) && !date) undated++;
        else if ((!since || date >= since) && (!until || date <= until)) shown.push(photo);
      }
      return { shown, undated };
    },

    inWords(chosen) {
      const any = chosen.getAll("any").join(" or ");
      const parts = [...chosen.getAll("tag"), ...chosen.getAll("not").map((label) => `not ${label}`)];
      if (any) parts.unshift(parts.length && chosen.getAll("any").length > 1 ? `(${any})` : any);
      const range = (noun, low, high) => (low || high) && [noun, low && `from ${low}`, high && `to ${high}`].filter(Boolean).join(" ");
      return [
        parts.join(" and "),
        chosen.get("score") && `scores from ${chosen.get("score")}%`,
        chosen.get("folder") && `in ${chosen.get("folder")}`,
        range("taken", chosen.get("since"), chosen.get("until")),
        range("estimated age", chosen.get("youngest"), chosen.get("oldest")),
      ].filter(Boolean).map((part) => `${part} ·`).join(" ");
    },
  };
})();

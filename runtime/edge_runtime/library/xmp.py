"""Our keywords in an XMP packet. Edits are spliced into the bytes, so all else stays exactly as it was."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

PARENT = "edge-album"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_TAGS = "http://www.digikam.org/ns/1.0/ TagsList"
_HIERARCHY = "http://ns.adobe.com/lightroom/1.0/ hierarchicalSubject"
_SUBJECT = "http://purl.org/dc/elements/1.1/ subject"
# The keywords that we copied into the tag list so that it would not hide them.
_CARRIED = "urn:edge-album:xmp/1.0/ Carried"
_PREFIXES = {_TAGS: "digiKam", _CARRIED: "edgealbum"}
_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
EMPTY = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{PARENT}">
<rdf:RDF xmlns:rdf="{_RDF}">
</rdf:RDF>
</x:xmpmeta>
""".encode()


class XmpError(ValueError):
    """A packet that we cannot edit safely."""


@dataclass
class _Element:
    name: str
    attributes: dict[str, str]
    start: int
    close: int = 0
    """Where its end tag starts."""
    end: int = 0
    text: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)


class Packet:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._rdf = _parse(data)
        self._lists: dict[str, list[str]] = {}
        for description in self._rdf.children:
            if description.attributes.keys() & {_TAGS, _CARRIED}:
                raise XmpError("its tag list is an attribute, not a list")
            for element in description.children:
                if element.name in (_TAGS, _HIERARCHY, _SUBJECT, _CARRIED):
                    self._lists.setdefault(element.name, []).extend(_items(element))

    def keywords(self, flat: Iterable[str] = ()) -> list[str]:
        """All but ours, as paths. A flat keyword that only repeats a level of a path is left out."""
        paths = self._lists.get(_TAGS, []) + [path.replace("|", "/") for path in self._lists.get(_HIERARCHY, [])]
        levels = {level for path in paths for level in path.split("/")}
        paths += [keyword for keyword in (*self._lists.get(_SUBJECT, []), *flat) if keyword not in levels]
        return [path for path in dict.fromkeys(_NOT_XML.sub("", path) for path in paths) if path and not _is_ours(path)]

    def with_tags(self, tags: Sequence[str], embedded: Iterable[str]) -> bytes:
        """With exactly these tags under our parent keyword. `embedded` are the photo's own keywords.

        Photo managers read the tag list in preference to all other keywords. So a list that we start also carries
        those, and a list that someone else started is already their whole choice.
        """
        present, carried = self._lists.get(_TAGS, []), self._lists.get(_CARRIED)
        own = [keyword for keyword in present if not _is_ours(keyword) and keyword not in (carried or ())]
        ours = [f"{PARENT}/{_NOT_XML.sub('', tag).replace('/', '-')}" for tag in tags]
        lists = {_TAGS: own + ours}
        if (carried is not None or not own) and (own or ours):
            others = Packet(self._with_lists({_TAGS: ours})).keywords()
            inherited = [keyword for keyword in dict.fromkeys((*others, *embedded)) if keyword not in own]
            deleted = set(carried or ()) - set(present)  # By the user, in a photo manager.
            lists = {
                _TAGS: own + [keyword for keyword in inherited if keyword not in deleted] + ours,
                _CARRIED: inherited,
            }
        unchanged = all(sorted(lists.get(name, [])) == sorted(self._lists.get(name, [])) for name in _PREFIXES)
        return self._data if unchanged else self._with_lists(lists)

    def _with_lists(self, lists: dict[str, list[str]]) -> bytes:
        """Replace the tag list and our record, where the first of them stands or else in a description of their own."""
        xml = _property(_TAGS, lists[_TAGS]) if lists[_TAGS] else ""
        xml += _property(_CARRIED, lists[_CARRIED]) if _CARRIED in lists else ""
        edits = []
        for description in self._rdf.children:
            found = [element for element in description.children if element.name in _PREFIXES]
            if found and not xml and found == description.children and set(description.attributes) <= {f"{_RDF} about"}:
                edits.append((description.start, description.end + self._data.startswith(b"\n", description.end), ""))
                continue
            for element in found:
                edits.append((element.start, element.end, xml))
                xml = ""
        if xml:
            about = quoteattr(next((child.attributes.get(f"{_RDF} about", "") for child in self._rdf.children), ""))
            block = f'<rdf:Description xmlns:rdf="{_RDF}" rdf:about={about}>{xml}</rdf:Description>\n'
            edits.append((self._rdf.close, self._rdf.close, block))
        data = self._data
        for start, end, text in reversed(edits):
            data = data[:start] + text.encode() + data[end:]
        return data


def _is_ours(keyword: str) -> bool:
    return keyword == PARENT or keyword.startswith(f"{PARENT}/")


def _items(element: _Element) -> list[str]:
    items = [item for container in element.children for item in container.children]
    if element.name in _PREFIXES and ("".join(element.text).strip() or any(item.children for item in items)):
        raise XmpError("its tag list is not a plain list")
    return [text for item in items or [element] if (text := "".join(item.text)).strip()]


def _property(name: str, items: list[str]) -> str:
    (namespace, local), prefix = name.split(), _PREFIXES[name]
    rows = "".join(f"\n  <rdf:li>{escape(item, {chr(13): '&#13;'})}</rdf:li>" for item in items)
    declarations = f'xmlns:{prefix}="{namespace}" xmlns:rdf="{_RDF}"'
    return f"<{prefix}:{local} {declarations}><rdf:Seq>{rows}\n</rdf:Seq></{prefix}:{local}>"


def _parse(data: bytes) -> _Element:
    """The rdf:RDF element, with each element's place in the bytes."""
    parser, stack, roots = expat.ParserCreate(namespace_separator=" "), [_Element("", {}, 0)], []

    def start(name: str, attributes: dict[str, str]) -> None:
        stack[-1].children.append(element := _Element(name, attributes, parser.CurrentByteIndex))
        stack.append(element)

    def end(name: str) -> None:
        element = stack.pop()
        opening = _TAG.match(data, element.start)
        if opening and opening[0].endswith(b"/>"):
            element.end = opening.end()
        else:
            element.close, element.end = parser.CurrentByteIndex, data.index(b">", parser.CurrentByteIndex) + 1
        if name == f"{_RDF} RDF":
            roots.append(element)

    def declaration(_version: str, encoding: str | None, _standalone: int) -> None:
        if (encoding or "utf-8").lower() != "utf-8":
            raise XmpError(f"it is in {encoding}, not UTF-8")

    def doctype(*_: object) -> None:
        raise XmpError("it has a DOCTYPE, which XMP does not allow")

    if b"\x00" in data.rstrip(b"\x00"):
        raise XmpError("it is not UTF-8 text")
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: stack[-1].text.append(text)
    parser.XmlDeclHandler, parser.StartDoctypeDeclHandler = declaration, doctype
    try:
        parser.Parse(data.rstrip(b"\x00"), True)
    except expat.ExpatError as error:
        raise XmpError(f"it is not well-formed XML ({error})") from error
    if len(roots) != 1 or not roots[0].close:
        raise XmpError("it has no single rdf:RDF element to add to")
    return roots[0]
